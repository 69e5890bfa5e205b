import { checkSum, range, using } from "../shapes.js";

const SIZE = 8;
const total = (values) => values.reduce((sum, value) => sum + value, 0);
const echo = async (value) => value;

/** `load` gives `(items) => Promise<sum>`, which is called on one burst after another. */
const inBursts = (burst, load) => async (count) => {
  const sumOf = await load();
  const items = range(burst);
  return async () => {
    for (let done = 0; done < count; done += burst) checkSum(await sumOf(items), burst);
  };
};

const submitting = (burst, load) =>
  inBursts(burst, async () => {
    const submit = await load();
    return async (items) => total(await Promise.all(items.map((item) => submit(async () => item))));
  });

const pLimit = (burst) => submitting(burst, async () => (await import("p-limit")).default(SIZE));

const forBursts = (burst) =>
  [
    {
      name: `GoPool.run, bursts of ${burst}`,
      contenders: {
        gopark: submitting(burst, async () => {
          const pool = new (await import("gopark")).GoPool(SIZE);
          return (task) => pool.run(task);
        }),
        "p-limit": pLimit(burst),
        fastq: submitting(burst, async () => {
          const queue = (await import("fastq")).default.promise((task) => task(), SIZE);
          return (task) => queue.push(task);
        }),
      },
      targets: [{ peers: ["fastq"], times: 1 }],
    },
    {
      name: `GoPool.map, ${burst} items`,
      contenders: {
        gopark: inBursts(burst, async () => {
          const pool = new (await import("gopark")).GoPool(SIZE);
          return async (items) => {
            let sum = 0;
            for await (const value of pool.map(items, echo)) sum += value;
            return sum;
          };
        }),
        "p-map": inBursts(burst, async () => {
          const { default: pMap } = await import("p-map");
          return async (items) => total(await pMap(items, echo, { concurrency: SIZE }));
        }),
        "p-map's pMapIterable": inBursts(burst, async () => {
          const { pMapIterable } = await import("p-map");
          return async (items) => {
            let sum = 0;
            for await (const value of pMapIterable(items, echo, {
              concurrency: SIZE,
              backpressure: 2 * SIZE,
            }))
              sum += value;
            return sum;
          };
        }),
      },
      targets: [{ peers: ["p-map's pMapIterable"], times: 2 }],
    },
    {
      name: `ErrGroup, ${burst} tasks`,
      contenders: {
        gopark: inBursts(burst, async () => {
          const { background, ErrGroup } = await import("gopark");
          return async (items) => {
            const group = new ErrGroup(background(), { limit: SIZE });
            let sum = 0;
            for (const item of items) {
              group.go(async () => {
                sum += item;
              });
            }
            await group.wait();
            return sum;
          };
        }),
        "p-limit with Promise.all": pLimit(burst),
      },
      targets: [{ peers: ["p-limit with Promise.all"], times: 2 }],
    },
    {
      name: `limit, bursts of ${burst}`,
      contenders: {
        gopark: submitting(burst, async () => (await import("gopark")).limit(SIZE)),
        "p-limit": pLimit(burst),
      },
      targets: [{ peers: ["p-limit"], times: 1 / 1.5 }],
    },
  ].map((workload) => ({ ...workload, operations: 200_000 }));

export default [
  ...forBursts(100),
  ...forBursts(20_000),
  {
    name: "spawn, 100 at a time",
    go: "spawn",
    operations: 500_000,
    contenders: {
      gopark: using(async ({ WaitGroup }, count) => {
        const group = new WaitGroup();
        let sum = 0;
        for (let i = 0; i < count; i++) {
          group.go(() => {
            sum += i;
          });
          if (i % 100 === 99) await group.wait();
        }
        checkSum(sum, count);
      }),
    },
  },
  {
    name: "memory of each of 1,000,000 parked goroutines",
    unit: "bytes",
    operations: 1_000_000,
    runs: 1,
    contenders: {
      gopark: using(async ({ Chan, WaitGroup, gosched, stats }, count) => {
        const [ch, group] = [new Chan(), new WaitGroup()];
        const body = async () => {
          await ch.recv();
        };
        gc();
        const before = process.memoryUsage().heapUsed;
        for (let i = 0; i < count; i++) group.go(body);
        while (stats().parked < count) await gosched();
        gc();
        const value = (process.memoryUsage().heapUsed - before) / count;
        ch.close();
        await group.wait();
        return { value, timerDelay: "none" };
      }),
    },
    targets: [{ atMost: 1024 }],
  },
];
