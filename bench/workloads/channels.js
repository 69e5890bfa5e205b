import { checkSum, mapValues, range, together, using } from "../shapes.js";

/** Libraries whose operations are promises: how to make a channel, send, and receive. */
const libraries = {
  async gopark() {
    const { Chan } = await import("gopark");
    return {
      make: (size) => new Chan(size),
      send: (ch, value) => ch.send(value),
      recv: (ch) => ch.recv(),
    };
  },
  async "ts-chan"() {
    const { Chan } = await import("ts-chan");
    return {
      make: (size) => new Chan(size),
      send: (ch, value) => ch.send(value),
      recv: (ch) => ch.recv(),
      boxed: true,
    };
  },
  async medium() {
    const { chan, put, take } = (await import("medium")).default;
    return { make: (size) => chan(size || undefined), send: put, recv: take };
  },
  async "async-channel"() {
    const { Channel } = await import("async-channel");
    return {
      make: (size) => new Channel(size),
      send: (ch, value) => ch.push(value),
      recv: (ch) => ch.get(),
    };
  },
  async "@thi.ng/csp"() {
    const { channel } = await import("@thi.ng/csp");
    // Its smallest buffer is one.
    return {
      make: (size) => channel(size || 1),
      send: (ch, value) => ch.write(value),
      recv: (ch) => ch.read(),
    };
  },
};

const onEach = (shape) =>
  mapValues(libraries, (load) => async (count) => {
    const library = await load();
    return () => shape(library, count);
  });

const stream =
  (size) =>
  async ({ make, send, recv, boxed }, count) => {
    const ch = make(size);
    (async () => {
      for (let i = 0; i < count; i++) await send(ch, i);
    })();
    let sum = 0;
    for (let i = 0; i < count; i++) sum += boxed ? (await recv(ch)).value : await recv(ch);
    checkSum(sum, count);
  };

async function pingPong({ make, send, recv, boxed }, count) {
  const [ping, pong] = [make(0), make(0)];
  const trips = count / 2;
  (async () => {
    for (let i = 0; i < trips; i++)
      await send(pong, boxed ? (await recv(ping)).value : await recv(ping));
  })();
  let sum = 0;
  for (let i = 0; i < trips; i++) {
    await send(ping, i);
    sum += boxed ? (await recv(pong)).value : await recv(pong);
  }
  checkSum(sum, trips);
}

/** `program(Queue, count)` gives generator functions to run side by side, and they give a sum. */
const inEffect = (sizes, program) => async (count) => {
  const { Effect, Queue } = await import("effect");
  const whole = Effect.gen(function* () {
    const queues = yield* Effect.all(sizes.map((size) => Queue.bounded(size)));
    const fibers = program(Queue, count, ...queues).map((body) => Effect.gen(body));
    yield* Effect.all(fibers, { concurrency: "unbounded" });
  });
  return () => Effect.runPromise(whole);
};

const effectStream = (size) =>
  inEffect([size], (Queue, count, queue) => [
    function* () {
      for (let i = 0; i < count; i++) yield* Queue.offer(queue, i);
    },
    function* () {
      let sum = 0;
      for (let i = 0; i < count; i++) sum += yield* Queue.take(queue);
      checkSum(sum, count);
    },
  ]);

const effectPingPong = inEffect([0, 0], (Queue, count, ping, pong) => [
  function* () {
    for (let i = 0; i < count / 2; i++) yield* Queue.offer(pong, yield* Queue.take(ping));
  },
  function* () {
    let sum = 0;
    for (let i = 0; i < count / 2; i++) {
      yield* Queue.offer(ping, i);
      sum += yield* Queue.take(pong);
    }
    checkSum(sum, count / 2);
  },
]);

const floor = (count) => async () => {
  for (let i = 0; i < count; i++) {
    await null;
    await null;
  }
};

/** The least that a rendezvous of promises can do: one slot, no queue, no checks, no fairness. */
const bareHandOff = (count) => () => {
  const done = Promise.resolve();
  const wakeOrPark = (slot, value) => {
    const { wake, held } = slot;
    slot.wake = undefined;
    if (wake !== undefined) {
      wake(value);
      return held === undefined ? done : Promise.resolve(held);
    }
    slot.held = value;
    return new Promise((resolve) => {
      slot.wake = resolve;
    });
  };
  return stream(0)(
    { make: () => ({ wake: undefined, held: undefined }), send: wakeOrPark, recv: wakeOrPark },
    count,
  );
};

const messages = (name, go, shape, effect, controls) => ({
  name,
  go,
  operations: 400_000,
  contenders: { ...onEach(shape), effect, "floor: two bare awaits": floor, ...controls },
  targets: [
    { peers: ["effect", "ts-chan"], times: 5 },
    { peers: ["medium", "async-channel", "@thi.ng/csp"], times: 1 },
  ],
});

/** The consumer is the one thing that differs between contenders. */
const consuming = (size, consume) =>
  using(async ({ Chan }, count) => {
    const ch = new Chan(size);
    (async () => {
      for (let i = 0; i < count; i++) await ch.send(i);
      ch.close();
    })();
    checkSum(await consume(ch), count);
  });

const iterating = (size) => ({
  name: `for await, capacity ${size}`,
  operations: 500_000,
  contenders: {
    gopark: consuming(size, async (ch) => {
      let sum = 0;
      for await (const value of ch) sum += value;
      return sum;
    }),
    "a recv loop": consuming(size, async (ch) => {
      let sum = 0;
      for (let value = await ch.recv(); value !== undefined; value = await ch.recv()) sum += value;
      return sum;
    }),
  },
  targets: [{ peers: ["a recv loop"], times: 1 / 1.2 }],
});

function bulk(batch, size) {
  const values = range(batch);
  const checkBatches = (sum, count) => checkSum(sum / (count / batch), batch);
  return {
    name: `sendAll with recvMany, batches of ${batch}, capacity ${size}`,
    operations: batch * (batch < 100 ? 200_000 : 5000),
    contenders: {
      gopark: using(async ({ Chan }, count) => {
        const ch = new Chan(size);
        (async () => {
          for (let sent = 0; sent < count; sent += batch) await ch.sendAll(values);
        })();
        let sum = 0;
        for (let got = 0; got < count; ) {
          const taken = await ch.recvMany(Infinity);
          got += taken.length;
          for (let i = 0; i < taken.length; i++) sum += taken[i];
        }
        checkBatches(sum, count);
      }),
      effect: inEffect([size], (Queue, count, queue) => [
        function* () {
          for (let sent = 0; sent < count; sent += batch) yield* Queue.offerAll(queue, values);
        },
        function* () {
          let sum = 0;
          for (let got = 0; got < count; ) {
            const taken = yield* Queue.takeAll(queue);
            got += taken.length;
            for (let i = 0; i < taken.length; i++) sum += taken[i];
          }
          checkBatches(sum, count);
        },
      ]),
    },
  };
}

const four = range(4);

const selectOverFour = {
  name: "select over 4 channels",
  go: "select",
  operations: 200_000,
  contenders: {
    gopark: using(async ({ Chan, select }, count) => {
      const channels = four.map(() => new Chan());
      const [a, b, c, d] = channels;
      together(4, async (id) => {
        for (let i = id; i < count; i += 4) await channels[id].send(i);
      });
      let sum = 0;
      for (let i = 0; i < count; i++) sum += (await select({ a, b, c, d })).value;
      checkSum(sum, count);
    }),
    async "ts-chan"(count) {
      const { Chan, Select, recv } = await import("ts-chan");
      return async () => {
        const channels = four.map(() => new Chan());
        together(4, async (id) => {
          for (let i = id; i < count; i += 4) await channels[id].send(i);
        });
        const select = new Select(channels.map((ch) => recv(ch)));
        let sum = 0;
        for (let i = 0; i < count; i++) sum += select.recv(select.cases[await select.wait()]).value;
        checkSum(sum, count);
      };
    },
    async "js-csp"(count) {
      const csp = (await import("js-csp")).default;
      return async () => {
        const channels = four.map(() => csp.chan());
        for (const id of four) {
          csp.go(function* () {
            for (let i = id; i < count; i += 4) yield csp.put(channels[id], i);
          });
        }
        const result = csp.go(function* () {
          let sum = 0;
          for (let i = 0; i < count; i++) sum += (yield csp.alts(channels)).value;
          return sum;
        });
        checkSum(await new Promise((resolve) => csp.takeAsync(result, resolve)), count);
      };
    },
    async medium(count) {
      const { any, chan, put } = (await import("medium")).default;
      return async () => {
        const channels = four.map(() => chan());
        const [a, b, c, d] = channels;
        together(4, async (id) => {
          for (let i = id; i < count; i += 4) await put(channels[id], i);
        });
        let sum = 0;
        for (let i = 0; i < count; i++) sum += (await any(a, b, c, d))[0];
        checkSum(sum, count);
      };
    },
  },
};

const { gopark, medium, "async-channel": asyncChannel } = onEach(stream(0));

export default [
  messages("unbuffered message", "unbuffered", stream(0), effectStream(0), {
    "floor: a bare hand-off": bareHandOff,
  }),
  // The runs above take 50 ms, in which V8 is still compiling what a turn of the event loop calls.
  {
    name: "unbuffered message, in runs ten times as long",
    operations: 4_000_000,
    runs: 1,
    contenders: { gopark, medium, "async-channel": asyncChannel, effect: effectStream(0) },
    targets: [
      { peers: ["effect"], times: 5 },
      { peers: ["medium", "async-channel"], times: 1 },
    ],
  },
  messages("buffered message, capacity 64", "buffered", stream(64), effectStream(64)),
  messages("ping-pong message", "pingpong", pingPong, effectPingPong),
  selectOverFour,
  bulk(1000, 1024),
  bulk(10, 64),
  iterating(0),
  iterating(64),
];
