#!/usr/bin/env node
// A keyfan worker with no dependencies. Put your own work in handle().
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const socketPath = process.env.KEYFAN_SOCKET ?? path.join(os.tmpdir(), "keyfan.sock");
const stream = process.env.KEYFAN_STREAM ?? "";

// Does one task, or throws to have it retried. The signal fires when the lease is lost.
async function handle(task, signal) {
  const job = JSON.parse(task.value ?? "{}");
  await sleep((job.seconds ?? 0) * 1000, undefined, { signal });
}

// Posts until the sidecar answers: it may be restarting, or waiting for an owner.
async function call(verb, body, giveUp) {
  while (!giveUp?.aborted) {
    try {
      const options = { socketPath, method: "POST", path: `/v1/${verb}`, signal: AbortSignal.timeout(60_000) };
      const response = await new Promise((resolve, reject) =>
        http.request(options, resolve).on("error", reject).end(JSON.stringify(body)),
      );
      const reply = await json(response);
      if ([200, 409].includes(response.statusCode)) return reply;
      if (response.statusCode !== 503) {
        console.error(`${verb}: ${reply.error.message}`);
        process.exit(1);
      }
    } catch (error) {
      console.error(`${verb}: ${error.message}`);
    }
    await sleep(1000);
  }
  return {};
}

// Handles a task while extending its lease, and reports how it ended.
async function run(task) {
  const ids = [task.id];
  const over = new AbortController();
  const extending = setInterval(async () => {
    if ((await call("extend", { ids }, over.signal)).lost?.length) over.abort();
  }, (task.lease_seconds * 1000) / 3);

  const [verb, body] = await handle(task, over.signal).then(
    () => ["ack", { ids }],
    (error) => ["nack", { ids, reason: String(error) }],
  );
  const lost = over.signal.aborted;
  clearInterval(extending);
  over.abort();
  return lost || (await call(verb, body)).lost.length ? "lost" : verb;
}

const stopping = new AbortController();
process.once("SIGTERM", () => stopping.abort());
while (!stopping.signal.aborted) {
  const reply = await call("pull", { stream, wait: "2s" }, stopping.signal);
  for (const task of reply.tasks ?? []) console.log(await run(task), `${task.partition}/${task.offset}`);
  if (reply.draining) await sleep(1000);
}
