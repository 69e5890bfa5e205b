import { Chan } from "../../chan/chan.js";
import { ContextNode } from "../../context/context.js";
import { background } from "../../context/derive.js";
import { Ending } from "../../context/ending.js";
import { Scope } from "../../context/scope.js";
import { AtomicInt } from "../atomic-int.js";
import type { ContextEnd, Reference } from "../protocol.js";
import { unpack } from "../repairs.js";
import { CrossedChan, type Lease } from "./crossed-chan.js";
import type { Link } from "./link.js";
import type { Requests } from "./requests.js";

/** It has no timer: home alone decides when it ends, so the call's outcome always agrees. */
class CrossedScope extends Scope {
  constructor(link: Link, deadlineAt: number) {
    super();
    this.refresh = link.checkMail;
    this.deadlineAt = deadlineAt;
  }

  endAs({ timedOut, cause }: ContextEnd): void {
    this.end(new Ending(timedOut, unpack(...cause), this.knownSince));
  }
}

/** The worker's side of the arguments of one call that cross by reference. */
export class CrossedArguments implements Lease {
  cancellation: unknown = undefined;
  hasChannels = false;
  private readonly scopes: CrossedScope[] = [];

  constructor(
    private readonly link: Link,
    private readonly requests: Requests,
    private readonly seq: number,
  ) {}

  revive(reference: Reference): unknown {
    switch (reference.kind) {
      case "context": {
        const scope = new CrossedScope(this.link, reference.deadlineAt);
        this.scopes[reference.index] = scope;
        return new ContextNode(scope, undefined);
      }
      case "chan":
        this.hasChannels = true;
        return new CrossedChan(this.requests, this, [this.seq, reference.index], reference.cap);
      case "atomic":
        return Object.assign(new AtomicInt(), { cell: reference.cell });
      case "background":
        return background();
      case "nil":
        return Chan.nil();
    }
  }

  endContext(end: ContextEnd): void {
    const scope = this.scopes[end.index];
    scope?.endAs(end);
    this.cancellation ??= scope?.reason();
  }
}
