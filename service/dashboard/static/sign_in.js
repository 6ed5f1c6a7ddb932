// The sign-in page: exchanges an API key or a link token for a session cookie.

import { callApi, handleSubmit } from "./page.js";

const form = document.getElementById("sign-in");

function createSession(credential) {
  return callApi("POST", "/sign-in", null, { headers: { Authorization: `Bearer ${credential}` } });
}

handleSubmit(form, async ({ key }) => {
  await createSession(key.trim());
  location.replace("/");
});

// A link has its token in the URL fragment, which is never sent to a server or a proxy.
function redeemLinkToken() {
  const token = location.hash.slice(1);
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  createSession(token).then(
    () => location.replace("/"),
    () => (form.querySelector(".error").textContent = "That link has run out. Use a key, or get a new one."),
  );
}
addEventListener("hashchange", redeemLinkToken);
redeemLinkToken();
