"""Every sentence that a person or a model is shown, and the status line."""
