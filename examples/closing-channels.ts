// Closing twice, or sending after a close, panics. So close only where no send can follow.
import { background, Chan, type Context, go, select, WaitGroup, withCancel } from "gopark";

const times = <T>(n: number, fn: () => T): Promise<Awaited<T>[]> =>
  Promise.all(Array.from({ length: n }, () => go(fn)));

async function count(values: AsyncIterable<number>): Promise<number> {
  let received = 0;
  for await (const _ of values) received++;
  return received;
}

/** The only sender knows when it is done, and closes. */
async function oneSenderOneReceiver(): Promise<number> {
  const ch = new Chan<number>();
  go(async () => {
    await ch.sendAll([1, 2, 3]);
    ch.close();
  });
  return count(ch);
}

/** The same, since every receiver sees the close. */
async function oneSenderManyReceivers(): Promise<number> {
  const ch = new Chan<number>();
  go(async () => {
    await ch.sendAll([1, 2, 3, 4, 5, 6]);
    ch.close();
  });
  return (await times(3, () => count(ch))).reduce((a, b) => a + b);
}

/** No sender can know that it is the last, so one more goroutine waits for them all. */
async function manySendersOneReceiver(): Promise<number> {
  const ch = new Chan<number>();
  const senders = new WaitGroup();
  for (let i = 0; i < 3; i++) senders.go(() => ch.sendAll([1, 2, 3]));
  go(async () => {
    await senders.wait();
    ch.close();
  });
  return count(ch);
}

async function sendUntilStopped(ch: Chan<number>, stop: Context): Promise<number> {
  let sent = 0;
  while (!stop.err() && (await select([ch.sendCase(sent), stop])).ok) sent++;
  return sent;
}

/**
 * Anyone may ask to stop, since cancelling twice is harmless. The channel closes once the senders
 * have gone, and the receivers drain what is left.
 */
async function manySendersManyReceivers(): Promise<number> {
  const ch = new Chan<number>(8);
  const [stop, askToStop] = withCancel(background());
  let received = 0;
  const receivers = times(3, async () => {
    for await (const _ of ch) if (++received >= 100) askToStop();
  });
  const sent = await times(3, () => sendUntilStopped(ch, stop));
  ch.close();
  await receivers;
  return sent.reduce((a, b) => a + b) - received;
}

console.log(`one sender, one receiver: ${await oneSenderOneReceiver()} received`);
console.log(`one sender, many receivers: ${await oneSenderManyReceivers()} received`);
console.log(`many senders, one receiver: ${await manySendersOneReceiver()} received`);
console.log(`many senders, many receivers: ${await manySendersManyReceivers()} lost`);
