import fc from "fast-check";
import { expect, test } from "vitest";
import { TicketQueue } from "../../src/tasks/ticket-queue.js";

test("it agrees with an array, whichever tickets leave, and holds few gaps", () => {
  const run = fc.tuple(fc.constantFrom("push", "oldest", "newest", "any"), fc.nat(150), fc.nat());
  const agrees = (runs) => {
    const [queue, array] = [new TicketQueue(), []];
    let arrival = 0;
    for (const [operation, times, pick] of runs) {
      for (let i = 0; i < times; i++) {
        if (operation === "push") {
          array.push({ arrival: arrival++ });
          queue.push(array.at(-1));
        } else if (array.length > 0) {
          const index = { oldest: 0, newest: -1, any: (pick * (i + 1)) % array.length }[operation];
          const [ticket] = array.splice(index, 1);
          if (!queue.remove(ticket) || queue.remove(ticket)) return false;
          if (queue.entries.length > 2 * array.length + 32) return false;
        }
        if (queue.oldest !== array[0] || queue.newest !== array.at(-1)) return false;
      }
      expect(queue.length).toBe(array.length);
      expect(queue.entries.filter((entry) => typeof entry === "object")).toEqual(array);
    }
    return true;
  };
  fc.assert(fc.property(fc.array(run, { maxLength: 40, size: "max" }), agrees), { seed: 1 });
});
