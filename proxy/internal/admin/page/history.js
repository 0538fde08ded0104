// What the page remembers between polls: the sidecar reports only the present.

const kept = 5 * 60 * 1000;
// Rates span several polls, as the sidecar may answer two of them from one snapshot.
const rateSpan = 5000;

export class History {
  #recent = []; // {time, members} within rateSpan, and the one before
  #series = new Map(); // stream name to its points, oldest first

  add(time, group) {
    const members = new Map(group.members.filter((m) => !m.unreachable).map((m) => [m.id, m]));
    this.#recent.push({ time, members });
    while (this.#recent.length > 2 && this.#recent[1].time <= time - rateSpan) this.#recent.shift();

    this.#series = new Map(group.streams.map((stream) => {
      const total = (counter) => {
        const rates = [...members.keys()].map((id) => this.rate(id, (m) => {
          const own = m.streams.find((s) => s.name === stream.name);
          return own && counter(own);
        })).filter((r) => r !== undefined);
        return rates.length ? rates.reduce((a, b) => a + b) : undefined;
      };
      const point = {
        time,
        acked: total((s) => s.acked),
        failed: total((s) => s.nacked + s.expired),
        backlog: stream.backlog,
        age: stream.oldest_age_seconds,
      };
      return [stream.name, [...this.points(stream.name).filter((p) => p.time >= time - kept), point]];
    }));
  }

  points(stream) {
    return this.#series.get(stream) ?? [];
  }

  // rate is how fast one member's counter rises, a second, or undefined where
  // that is not known yet. Counters start anew with a process, so they are
  // compared member by member, and a sum over the group never is.
  rate(id, counter) {
    const seen = this.#recent.filter((r) => r.members.has(id));
    if (seen.length < 2) return undefined;
    const [first, last] = [seen[0], seen.at(-1)];
    const rise = (counter(last.members.get(id)) ?? 0) - (counter(first.members.get(id)) ?? 0);
    return Math.max(rise, 0) / ((last.time - first.time) / 1000);
  }
}
