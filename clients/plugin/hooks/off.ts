/** Whether this value of PACED_OFF turns paced off, as the client reads it. */
export const isOff = (value = '') => !['', '0', 'false', 'no'].includes(value.toLowerCase())
