import { type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { cannotCross, survey } from "../clone.js";
import {
  HERALD,
  MAIL,
  type Parcel,
  RESULTS,
  RETURNED,
  type ToHome,
  type ToWorker,
} from "../protocol.js";
import { ResultRing } from "../result-ring.js";

/** Home can read a value of this many objects however they nest. */
const SURELY_READABLE = 200;

/** A worker's line to home. It can be read in the middle of synchronous code. */
export class Link {
  private received = 0;
  private readonly results: ResultRing;

  constructor(
    private readonly port: MessagePort,
    readonly cells: Int32Array,
    private readonly onMessage: (message: ToWorker) => void,
  ) {
    this.results = new ResultRing(cells);
    port.on("message", (message: ToWorker) => this.receive(message));
    // There is no telling which calls were in it. Dying lets home recover or fail them.
    port.on("messageerror", (error) => {
      throw error;
    });
  }

  post(message: ToHome): void {
    this.port.postMessage(message);
  }

  /** Sends a result through shared memory, where it may overtake messages. False if it cannot. */
  tryShortCut(seq: number, value: unknown): boolean {
    if (!this.results.write(seq, value)) return false;
    if (this.results.announce()) this.post([RESULTS]);
    return true;
  }

  /** Posts a message that holds objects of the user's. `what` names them in the error. */
  postParcel(parcel: Parcel, what: string): void {
    try {
      const [tag, id, contents] = parcel;
      const { objects, transfers } = survey(contents);
      if (objects > SURELY_READABLE) this.post([HERALD, id, tag]);
      // A send can still be cancelled, and must then have changed nothing.
      this.port.postMessage(parcel, tag === RETURNED ? transfers : undefined);
    } catch (cause) {
      throw cannotCross(what, cause);
    }
  }

  /** Handles the messages that have come. It costs one atomic load if none has. */
  readonly checkMail = (): void => {
    while (((Atomics.load(this.cells, MAIL) - this.received) | 0) > 0) {
      this.receive(receiveMessageOnPort(this.port)?.message);
    }
  };

  /** Blocks the thread, handling messages, until `done`. */
  blockUntil(done: () => boolean): void {
    while (!done()) {
      // Home counts a message after posting it, so the count may be one behind.
      const count = Atomics.load(this.cells, MAIL);
      if (((count - this.received) | 0) <= 0) Atomics.wait(this.cells, MAIL, count);
      this.checkMail();
    }
  }

  private receive(message: ToWorker): void {
    this.received = (this.received + 1) | 0;
    this.onMessage(message);
  }
}
