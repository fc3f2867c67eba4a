// The parts of the HTTP API that the page uses. /openapi.json has them in full.

/** A value in an answer. Numbers are held as their digits, so that none is lost. */
export type Cell = string | boolean | null | string[];
export type Row = Record<string, Cell>;
export type Filter = Record<string, Cell[]>;

export interface Period {
  window?: string;
  from?: string;
  to?: string;
}

export interface Selection extends Period {
  filter?: Filter;
  where?: string;
  timezone?: string;
}

export interface Query extends Selection {
  cube?: string;
  measures?: string[];
  by?: string[];
  grain?: string;
  fill?: boolean;
  compare?: string;
  order?: string[];
  limit?: number;
}

export interface Column {
  name: string;
  type: string;
  sql?: string;
  title?: string;
  description?: string;
  unit?: string;
  owner?: string;
}

export interface Answer {
  columns: Column[];
  rows: Row[];
  now: string;
  timezone: string;
  from?: string | null;
  to?: string | null;
  warnings?: string[];
  next?: string;
}

export interface Change extends Answer {
  reset: boolean;
  keys: string[];
  removed?: Row[];
  order?: Row[];
}

export interface Cube {
  name: string;
  stream: string;
  dimensions: Column[];
  measures: Column[];
  cuboids: { group_id: string; cells: number; bytes: number; hits: number }[];
}

export interface Catalogue {
  tenant?: string;
  cubes: Cube[];
  metrics?: (Column & { cubes: string[]; dimensions: string[] })[];
}

export interface Grant {
  subject?: string;
  role: string;
  tenants?: string[];
  rows: boolean;
}

/** A cube's measure, or a metric, which has no cube of its own. */
export interface Measure extends Column {
  id: string;
  cube?: string;
  cubes: string[];
  dimensions: Column[];
}

/** A measure with its name in the answer to one query. */
export interface Asked extends Measure {
  column: string;
}

/** What every page is given. */
export interface Site {
  catalogue: Catalogue;
  measures: Measure[];
  grant: Grant;
  reload: () => Promise<void>;
}

type Offsets = Record<string, number>;

export interface Rebuild {
  id: number;
  kind: string;
  streams: string[];
  state: 'building' | 'done' | 'failed' | 'cancelled';
  done: number;
  total: number;
  error?: string;
}

export interface Follower {
  state: 'running' | 'stopped' | 'partial';
  error: string;
  lag: number;
  rejected: number;
}

export interface Status {
  ready: boolean;
  not_ready?: string[];
  streams: Record<string, Follower & { topic: string; read: number; position: Offsets | null; checkpointed: Offsets | null }>;
  lookups?: Record<string, Follower & { rows: number }>;
  storage: { error: string; disk_bytes: number; cache_bytes: number; unsaved_bytes: number; checkpoints: number };
  dead_letters?: { error: string };
  rebuild?: Rebuild;
  cluster?: Cluster;
}

export interface Cluster {
  name: string;
  node: string;
  slices: { slice: number; node: string; epoch: number; version: number; state: 'serving' | 'starting' | 'unanswered'; lag: number }[];
}

export interface Reject {
  stream: string;
  partition: number;
  offset: number;
  time: string;
  field: string;
  reason: string;
  excerpt: string;
}

export interface Proposal {
  stream: string;
  yaml: string;
  records: number;
  fields: { name: string; type: string; use: string; distinct: number; empty: number; examples?: string[] }[];
  estimates?: { warnings?: string[] }[];
  notes?: string[];
}
