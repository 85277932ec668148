// Fits and prices through the types that openapi-typescript writes to schema.ts.
import createClient from "openapi-fetch";
import type { paths } from "./schema.ts";

declare const process: { argv: string[] };
const client = createClient<paths>({ baseUrl: process.argv[2] });

const fitted = await client.POST("/v1/models", { body: { dataset: "line", formula: "price ~ area" } });
const priced = await client.POST("/v1/models/{ref}/predict", {
  params: { path: { ref: fitted.data!.id } },
  body: { rows: [{ area: 4 }] },
});
const value: number | null = priced.data!.predictions[0].value;
console.log(value);

type Replies = paths["/v1/models"]["post"]["responses"];
export const location: Replies[202]["headers"]["Location"] = "/v1/models/price";
export const pause: Replies["4XX"]["headers"]["Retry-After"] = 2;
