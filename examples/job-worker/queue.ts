// A job queue in Postgres, which any number of processes can share.
import { randomUUID } from "node:crypto";

/** What `pg` and PGlite have in common. */
export interface Database {
  query<Row>(sql: string, values?: unknown[]): Promise<{ rows: Row[] }>;
}

export interface Job {
  id: number;
  tenant: string;
  account: string;
  priority: number;
}

export interface Result {
  id: number;
  outcome: string;
}

export const SCHEMA = `
  CREATE TABLE tenants (name text PRIMARY KEY);
  CREATE TABLE jobs (
    id serial PRIMARY KEY,
    tenant text NOT NULL REFERENCES tenants,
    account text NOT NULL,
    priority int NOT NULL DEFAULT 0,
    worker uuid,
    lease timestamptz NOT NULL DEFAULT '-infinity',
    outcome text
  );
  CREATE INDEX ON jobs (tenant, priority DESC, id) WHERE outcome IS NULL;
  CREATE INDEX ON jobs (account, id) WHERE outcome IS NULL;
  CREATE INDEX ON jobs (worker, tenant) WHERE outcome IS NULL;`;

// Up to $2 jobs held for each tenant, so that no backlog crowds out another's. A job waits while
// an earlier one of its account is not this worker's. The lease frees the jobs of one that crashed.
const CLAIM = `
  UPDATE jobs SET worker = $1, lease = now() + interval '10 minutes'
  WHERE id = ANY (ARRAY(
    SELECT next.id FROM tenants, LATERAL (
      SELECT id FROM jobs job
      WHERE tenant = tenants.name AND outcome IS NULL
        AND lease < now() AND worker IS DISTINCT FROM $1
        AND NOT EXISTS (
          SELECT FROM jobs WHERE account = job.account AND id < job.id
            AND outcome IS NULL AND worker IS DISTINCT FROM $1)
      ORDER BY priority DESC, id
      LIMIT $2 - (SELECT count(*) FROM jobs WHERE worker = $1 AND tenant = tenants.name AND outcome IS NULL)
      FOR UPDATE SKIP LOCKED
    ) next))
  RETURNING id, tenant, account, priority`;

const FINISH = `
  UPDATE jobs SET outcome = result.outcome
  FROM json_to_recordset($2::text::json) AS result (id int, outcome text)
  WHERE jobs.id = result.id AND worker = $1
  RETURNING jobs.id`;

const RELEASE = `
  UPDATE jobs SET worker = NULL, lease = '-infinity' WHERE worker = $1 AND outcome IS NULL`;

/** One worker's view of the queue. Disposing of it hands back the jobs that it has not finished. */
export class Queue implements AsyncDisposable {
  readonly #worker = randomUUID();

  constructor(private readonly db: Database) {}

  async claim(perTenant: number): Promise<Job[]> {
    return (await this.db.query<Job>(CLAIM, [this.#worker, perTenant])).rows;
  }

  /** One statement for many results, and an answer for each. */
  async finish(results: Result[]): Promise<(Result | Error)[]> {
    const { rows } = await this.db.query<Job>(FINISH, [this.#worker, JSON.stringify(results)]);
    const stored = new Set(rows.map(({ id }) => id));
    return results.map((result) =>
      stored.has(result.id) ? result : new Error(`job ${result.id} has passed to another worker`),
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.db.query(RELEASE, [this.#worker]);
  }
}
