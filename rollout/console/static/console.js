// Keeps the part of a page that is marked `data-live` current, unless someone is working in it.
const PAUSE = 3000;

async function refresh() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  if (!document.hidden && !live.contains(document.activeElement) && getSelection().isCollapsed) {
    const response = await fetch(location.origin + location.pathname + location.search).catch(() => null);
    if (response?.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      live.replaceWith(page.querySelector("#content"));
    }
  }
  setTimeout(refresh, PAUSE);
}

setTimeout(refresh, PAUSE);
