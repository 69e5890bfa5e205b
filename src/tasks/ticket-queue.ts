/**
 * Tickets in order of arrival. An array, unlike a `WaitQueue`: a backlog outlives minor collections,
 * and V8 takes twice as long to copy a long linked list.
 *
 * A ticket that leaves is replaced by its number, so the array stays sorted. Neither end is such a gap.
 */
import type { Ticket } from "./ticket.js";

/** Gaps are closed up once they outnumber the tickets by this many. */
const SPARE_GAPS = 32;

type Entry = Ticket | number;

const isTicket = (entry: Entry | undefined): entry is Ticket => typeof entry === "object";

export class TicketQueue {
  length = 0;
  private entries: Entry[] = [];
  private start = 0;
  private end = 0;

  get oldest(): Ticket | undefined {
    return this.length > 0 ? (this.entries[this.start] as Ticket) : undefined;
  }

  get newest(): Ticket | undefined {
    return this.length > 0 ? (this.entries[this.end - 1] as Ticket) : undefined;
  }

  push(ticket: Ticket): void {
    this.entries[this.end++] = ticket;
    this.length++;
  }

  /** False if it was not here. */
  remove(ticket: Ticket): boolean {
    const { entries } = this;
    const index = this.oldest === ticket ? this.start : this.indexOf(ticket);
    if (index < 0) return false;
    entries[index] = ticket.arrival;
    this.length--;
    if (entries.length > 2 * this.length + SPARE_GAPS) {
      this.closeGaps();
    } else if (this.length === 0) {
      this.start = this.end = 0;
    } else if (index === this.start) {
      do this.start++;
      while (!isTicket(entries[this.start]));
    } else {
      while (!isTicket(entries[this.end - 1])) this.end--;
    }
    return true;
  }

  private indexOf(ticket: Ticket): number {
    for (let [low, high] = [this.start, this.end]; low < high; ) {
      const middle = (low + high) >>> 1;
      const entry = this.entries[middle] as Entry;
      if (entry === ticket) return middle;
      if ((isTicket(entry) ? entry.arrival : entry) < ticket.arrival) low = middle + 1;
      else high = middle;
    }
    return -1;
  }

  private closeGaps(): void {
    this.entries = this.entries.filter(isTicket);
    this.start = 0;
    this.end = this.length;
  }
}
