// HTTP requests to the backend.

import { CommandError } from "./command-queue";

/** Sends a GET, or a POST if `body` is given. Throws a `CommandError` with the backend's message on failure. */
export async function requestJson<Result>(path: string, body?: object): Promise<Result> {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, options).catch(() => {
    throw new CommandError("The backend is not responding.");
  });
  const result = await response.json().catch(() => null);
  if (response.ok && result !== null) return result;
  throw new CommandError(result?.detail ?? `The backend returned ${response.status} ${response.statusText}.`);
}
