// Requests to the server. Each carries the token of the page's own address.
const token = new URLSearchParams(location.search).get("token");

const addressOf = (path, query = {}) => `${path}?${new URLSearchParams({ token, ...query })}`;
const pictureOf = (name, kind = "small") => addressOf("/picture", { image_id: name, kind });

// A failure is final if the server has judged the request itself to be wrong.
async function post(path, body) {
  let response, reply;
  try {
    response = await fetch(addressOf(path), { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
    reply = await response.json();
  } catch {
    throw new Error("the server does not answer. Start spark-bovw serve again, and open its new address in this tab");
  }
  if (response.ok) return reply;
  throw Object.assign(new Error(reply.error), { isFinal: response.status === 400 });
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
