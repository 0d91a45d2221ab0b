/** The version of everything that Weir stores. It is recorded in the database when Weir first opens it. */
export const FORMAT_VERSION = 2;
