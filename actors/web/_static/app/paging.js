// Fetching one page of a list.

import { get } from "./api.js";
import { currentRoute, filter } from "./routes.js";

/** A cursor in an old address may be damaged, or lead past the end. The first page stands in. */
export async function getPage(path, parameters, { address, cursor }) {
  if (!cursor) return get(path, parameters);
  const page = await get(path, { ...parameters, cursor }).catch((error) => {
    if (error.status !== 400) throw error;
  });
  if (page?.items.length > 0) return page;
  if (currentRoute().address === address) filter({});
  return get(path, parameters);
}
