// What every page does: toasts, failed requests, popovers, copying, and the viewer's time zone.

const TOAST_MS = 6000;
const toasts = document.getElementById("toasts");

document.cookie = `zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; max-age=31536000; samesite=lax`;

// On a phone the sections and the tabs are rows that scroll, and the later ones start out of sight.
for (const current of document.querySelectorAll(":is(.sidebar > nav, .tabs) [aria-current]")) {
  const [link, row] = [current, current.parentElement].map((element) => element.getBoundingClientRect());
  if (link.right > row.right) current.parentElement.scrollLeft += (link.left + link.right - row.left - row.right) / 2;
}

// One that offers an undo stays until it is dismissed.
for (const toast of toasts.querySelectorAll(".toast:not(.failed):not(:has(form))")) {
  setTimeout(() => toast.remove(), TOAST_MS);
}

function fail(message) {
  const toast = document.getElementById("error-toast").content.firstElementChild.cloneNode(true);
  toast.querySelector("p").textContent = message;
  toasts.querySelector(".failed")?.remove();
  toasts.append(toast);
}

document.addEventListener("htmx:sendError", () => fail("The server cannot be reached. Check your connection, and try again."));
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  const ours = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  fail(ours ? xhr.responseText : `The server answered ${xhr.status}. Try again.`);
});
document.addEventListener("htmx:afterSwap", () => toasts.querySelector(".failed")?.remove());

document.addEventListener("click", async ({ target }) => {
  target.closest("[data-dismiss]")?.closest(".toast").remove();
  for (const popover of document.querySelectorAll(".popover[open]")) {
    popover.open = popover.contains(target);
  }
  if (target.closest("[data-print]")) print();
  const copy = target.closest("[data-copy]");
  if (copy) {
    const code = copy.closest("figure").querySelector("pre");
    getSelection().selectAllChildren(code); // Without HTTPS there is no clipboard, and this is all that can be done.
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(code.textContent);
      copy.querySelector("span").textContent = "Copied";
    }
  }
});

// A double click would send a form twice, and the second answer would replace a page that is shown only once.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest('form[method="post"] [type="submit"]')) event.preventDefault();
});

// Keeps blank filters out of the URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches("[data-tidy]")) return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
}, true);

// A file past the limit is refused before it is sent.
document.addEventListener("change", ({ target }) => {
  if (!target.dataset?.maxBytes) return;
  target.setCustomValidity(target.files[0]?.size > Number(target.dataset.maxBytes) ? target.dataset.tooLarge : "");
  if (target.validity.customError) target.reportValidity();
});
