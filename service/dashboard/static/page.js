// Shared by every page: API calls, form submission, and polling of `data-live` elements.

const POLL_INTERVAL_MILLISECONDS = 3000;

/** Send `body` as JSON and return the parsed response. Throws the problem's `detail` on failure. */
export async function callApi(method, path, body, options = {}) {
  const response = await fetch(path, {
    method,
    body: body && JSON.stringify(body),
    signal: options.signal,
    // The session cookie authorises a change only with this header, which no other origin can send.
    headers: { "X-Requested-With": "armwise", ...options.headers },
  });
  const responseBody = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new Error(responseBody.detail);
  return responseBody;
}

/** Return the values of `form`, by field name. */
export function readFields(form) {
  return Object.fromEntries(new FormData(form));
}

/** When `form` is submitted, call `submitFields` with its values and display any error. */
export function handleSubmit(form, submitFields) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const errorElement = form.querySelector(".error");
    errorElement.textContent = "";
    try {
      await submitFields(readFields(form));
    } catch (error) {
      errorElement.textContent = error.message;
    }
  });
}

/** Fetch the page again, update its `data-live` elements, and dispatch a `refreshed` event. */
export async function refreshPage() {
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected) return location.assign(response.url);
  if (response?.status === 404) return location.reload();
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const fetchedDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  const focusedId = document.activeElement?.id;
  for (const element of document.querySelectorAll("[data-live]")) {
    const html = fetchedDocument.getElementById(element.id).innerHTML;
    if (element.innerHTML !== html) element.innerHTML = html;
  }
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

async function pollPage() {
  try {
    if (!document.hidden) await refreshPage();
  } finally {
    setTimeout(pollPage, POLL_INTERVAL_MILLISECONDS);
  }
}

if (document.querySelector("[data-live]")) setTimeout(pollPage, POLL_INTERVAL_MILLISECONDS);

document.getElementById("sign-out")?.addEventListener("click", async () => {
  await callApi("POST", "/sign-out");
  location.assign("/sign-in");
});
