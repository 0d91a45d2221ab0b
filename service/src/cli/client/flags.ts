/** What commander gathers for the client commands. Each command declares the ones that it takes. */
export interface Flags {
  address?: string;
  namespace?: string;
  token?: string;
  tls?: boolean;
  tlsCa?: string;
  clientCert?: string;
  clientKey?: string;
  json?: boolean;
  key?: string;
  workflow?: string;
  version?: string;
  default?: boolean;
  input?: string;
  label?: string[];
  budget?: string[];
  rejectMismatch?: boolean;
  wait?: boolean;
  status?: string[];
  startedBy?: string;
  compensationFailed?: boolean;
  limit?: number;
  file?: string;
  contentType?: string;
  after?: number;
  data?: string;
  id?: string;
  step?: string;
  visit?: string;
  reason?: string;
  cascade?: boolean;
  queue?: string;
  group?: string;
  value?: string;
}
