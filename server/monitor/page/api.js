// Asks the coordinator for data, with the token if there is one.

const TOKEN = "binfleet-token";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

// Without `seconds`, it is left to the coordinator to end a request that takes too long.
export async function get(what, query = {}, seconds = undefined) {
  const response = await fetch(`data/${what}?${new URLSearchParams(query)}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: seconds && AbortSignal.timeout(1000 * seconds),
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}
