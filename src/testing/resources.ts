/** Which of Node's async resources are work, and for how long. */
import { Activity, PATIENCE, type Work, type WorkState } from "./work.js";

/** The fields that tell whether a resource is in use; each kind has only some. */
interface Resource {
  hasRef?(): boolean;
  readonly _destroyed?: boolean;
  readonly ondone?: unknown;
  readonly buffer?: unknown;
}

interface Progress {
  /** How often Node has called back. */
  readonly callbacks: number;
  readonly stuckFor: number;
  /** Whether it was made, or called back, lately. */
  stirring(): boolean;
}

interface Kind {
  readonly types: RegExp;
  readonly what: string;
  state(resource: Resource, progress: Progress): WorkState;
}

const untilCallback: Kind["state"] = (_, { callbacks }) => (callbacks > 0 ? "done" : "busy");

/** Whether the stream that owns a native handle has closed it. */
function isDisowned(handle: object): boolean {
  const key = Object.getOwnPropertySymbols(handle).find((s) => s.description === "owner_symbol");
  return key !== undefined && Reflect.get(handle, key)?._handle === null;
}

const KINDS: readonly Kind[] = [
  { types: /^(FSREQ|FILEHANDLECLOSEREQ)/, what: "a file operation", state: untilCallback },
  { types: /^(GET(ADDR|NAME)INFOREQ|QUERY)WRAP$/, what: "a DNS query", state: untilCallback },
  {
    types: /(?<!HTTPCLIENT)REQUEST$/,
    what: "a crypto operation",
    // The synchronous functions make the same resource, with no callback.
    state: (job, progress) => (job.ondone ? untilCallback(job, progress) : "done"),
  },
  {
    types: /^ZLIB$/,
    what: "compression",
    state(zlib, { stirring }) {
      if (isDisowned(zlib)) return "done";
      // It also keeps its input while its reader pauses.
      return zlib.buffer && stirring() ? "busy" : "idle";
    },
  },
  {
    types: /^Immediate$/,
    what: "setImmediate",
    state: (immediate) => (immediate._destroyed ? "done" : "soon"),
  },
  {
    types: /^Timeout$/,
    what: "a real timer",
    state: (timer) => (timer._destroyed ? "done" : timer.hasRef?.() ? "open" : "idle"),
  },
  { types: /^WORKER$/, what: "a worker", state: (worker) => (worker.hasRef?.() ? "open" : "idle") },
  {
    types: /^(UDP|FSEVENT)WRAP$/,
    what: "a UDP socket or a file watcher",
    state: (handle, { stirring }) => (!handle.hasRef?.() ? "idle" : stirring() ? "busy" : "open"),
  },
  {
    types: /^(TCP|PIPE)SERVERWRAP$/,
    what: "a server",
    // A client from outside is given a while, but a server must not hide a deadlock for good.
    state: (server, { stuckFor }) => (server.hasRef?.() && stuckFor < PATIENCE ? "open" : "idle"),
  },
];

const kindsByType = new Map<string, Kind | undefined>();

export class ResourceWork implements Work {
  callbacks = 0;
  readonly what: string;
  private readonly activity = new Activity();

  private constructor(
    private readonly kind: Kind,
    private readonly resource: Resource,
  ) {
    this.what = kind.what;
  }

  /** `undefined` for a type of resource that is not work. */
  static of(type: string, resource: object): ResourceWork | undefined {
    if (!kindsByType.has(type)) {
      kindsByType.set(
        type,
        KINDS.find(({ types }) => types.test(type)),
      );
    }
    const kind = kindsByType.get(type);
    return kind && new ResourceWork(kind, resource);
  }

  state(stuckFor: number): WorkState {
    const { callbacks } = this;
    const stirring = (): boolean => this.activity.recent(callbacks);
    return this.kind.state(this.resource, { callbacks, stuckFor, stirring });
  }
}
