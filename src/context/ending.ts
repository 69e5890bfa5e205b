import { CanceledError, DeadlineExceededError } from "../runtime/errors.js";

/** Why a context ended. Its whole subtree shares one. */
export class Ending {
  private made: Error | undefined = undefined;

  constructor(
    private readonly timedOut: boolean,
    private readonly given: unknown,
  ) {}

  /** Made on first use, since most contexts are cancelled as clean-up and nobody asks. */
  get error(): Error {
    this.made ??= this.makeError();
    return this.made;
  }

  get cause(): unknown {
    return this.given === undefined ? this.error : this.given;
  }

  /** Without a stack, which would be that of whoever asked first, and keep their frames alive. */
  private makeError(): Error {
    const options = this.given === undefined ? undefined : { cause: this.given };
    const limit = Error.stackTraceLimit;
    Reflect.set(Error, "stackTraceLimit", 0);
    const error = new (this.timedOut ? DeadlineExceededError : CanceledError)(undefined, options);
    Reflect.set(Error, "stackTraceLimit", limit);
    return error;
  }
}
