import fc from "fast-check";
import { background, CanceledError, Chan, gosched, Panic, select, stats, withCancel } from "gopark";
import { expect, test } from "vitest";
import { settle } from "../support/settle.js";

/** Plays moves without waiting between them, and notes what each call says that it did. */
class Game {
  sent = [];
  received = [];
  calls = [];
  next = 0;

  constructor(capacities) {
    this.channels = capacities.map((capacity) => new Chan(capacity));
    this.scopes = [0, 1, 2].map((kind) => this.newScope(kind));
  }

  newScope(kind) {
    if (kind > 0) return withCancel(background());
    const controller = new AbortController();
    return [controller.signal, () => controller.abort(new CanceledError())];
  }

  moves = {
    send: ({ ch, ctx, value }) => ch.send(value, ctx).then(() => this.sent.push(value)),
    trySend: ({ ch, value }) => ch.trySend(value) && this.sent.push(value),
    recv: ({ ch, ctx }) => ch.recvOk(ctx).then(([value, ok]) => ok && this.received.push(value)),
    tryRecv: ({ ch }) => this.received.push(...(ch.tryRecv()?.slice(0, 1) ?? [])),
    recvMany: ({ ch, ctx }) => ch.recvMany(3, ctx).then((values) => this.received.push(...values)),
    iterate: async ({ ch, ctx }) => {
      const iterator = ch.values(ctx);
      gosched().then(() => iterator.return());
      for await (const value of iterator) this.received.push(value);
    },
    select: async ({ ch, other, ctx, value }) => {
      const result = await select({ give: ch.sendCase(value), take: other, also: ch, ctx });
      if (result.case === "give") this.sent.push(value);
      else if (result.ok) this.received.push(result.value);
    },
    close: ({ ch }) => ch.close(),
    cancel: ({ scope }) => {
      this.scopes[scope][1]();
      this.scopes[scope] = this.newScope(scope);
    },
  };

  play(move, channel, other, scope) {
    const [ch, ctx] = [this.channels[channel], this.scopes[scope][0]];
    const call = async () =>
      this.moves[move]({ ch, other: this.channels[other], ctx, scope, value: this.next++ });
    this.calls.push(
      call().catch((error) => {
        if (!(error instanceof Panic || error instanceof CanceledError)) throw error;
      }),
    );
  }

  async finish() {
    for (const [, cancel] of this.scopes) cancel();
    await Promise.all(this.calls);
    for (const ch of this.channels) while (ch.len > 0) this.received.push(ch.tryRecv()[0]);
  }
}

const moveNames = Object.keys(new Game([]).moves).flatMap((name) =>
  Array(name === "close" ? 1 : 6).fill(name),
);
const index = fc.nat(2);
const step = fc.tuple(
  fc.constantFrom(...moveNames),
  index,
  index,
  index,
  fc.constantFrom(0, 0, 0, 1, 2),
);
const capacities = fc.array(fc.constantFrom(0, 0, 1, 3, Infinity), { minLength: 3, maxLength: 3 });

test("under any mix of sends, receives, selects, closes and cancellations, each value sent arrives once", async () => {
  let moved = 0;
  const conserves = async (sizes, steps) => {
    const game = new Game(sizes);
    for (const [move, channel, other, scope, pause] of steps) {
      game.play(move, channel, other, scope);
      if (pause > 0) await (pause === 1 ? Promise.resolve() : gosched());
    }
    await game.finish();
    const received = game.received.filter((value) => value !== undefined);
    expect(received.toSorted()).toEqual(game.sent.toSorted());
    moved += received.length;
  };
  const steps = fc.array(step, { maxLength: 80, size: "max" });
  await fc.assert(fc.asyncProperty(capacities, steps, conserves), { seed: 2027, numRuns: 1500 });
  await settle();
  expect(stats().parked).toBe(0);
  expect(moved).toBeGreaterThan(5000);
});
