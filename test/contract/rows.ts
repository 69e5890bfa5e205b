/** A blocking call, on a fresh primitive that is set up so that the call blocks. */
export interface BlockingCall {
  name: string;
  make(): {
    call(ctx?): Promise<unknown>;
    /** Lets at least one call through, in this tick. Timers are fake. */
    unblock(): void;
    /** Whether what `unblock` provided is still there to take. Absent if calls use nothing up. */
    unused?(): boolean;
    /** Ends whatever the set-up left running. */
    dispose?(): void;
  };
  /** `unblock` reaches only calls that are already waiting, so a call can never be ready. */
  alwaysBlocks?: boolean;
  /** How many calls to park in the test of scale, if the row's own set-up rules out 100,000. */
  crowd?: number;
}

/** A call that takes a user's function. All calls of one `make()` share a primitive. */
export interface CallsBack {
  name: string;
  make(): (fn, ctx?) => Promise<unknown>;
  /** Picks the `Context` from the arguments of `fn`, if it gets one. */
  contextArgument?: number;
}

/** A misuse or bad argument, the class of its error, and what the message must say. */
export type Misuse = [
  attempt: () => unknown,
  how: "throws" | "rejects",
  type: unknown,
  message: RegExp,
];

export interface Rows {
  blocking: BlockingCall[];
  callsBack: CallsBack[];
  misuses: Misuse[];
}
