// The page's scripts are joined into one module, this one first. It has what they all use.
// Outside text reaches the page through textContent only. Nothing is kept in the browser's storage.
const { format, page, salt, iterations } = document.documentElement.dataset;
const NONCE = 12;
const byId = (id) => document.getElementById(id);
const write = (id, text) => { byId(id).textContent = text; };
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;
const utf8 = (text) => new TextEncoder().encode(text);
const parsed = (buffer) => JSON.parse(new TextDecoder().decode(buffer));

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function bytes(base64) {
  const raw = atob(base64);
  const found = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) found[i] = raw.charCodeAt(i);
  return found;
}

const gcm = (iv, name) => ({ name: "AES-GCM", iv, additionalData: utf8(`${page} ${name}`) });

async function unseal(key, name, base64 = byId(name).textContent) {
  const sealed = bytes(base64);
  return crypto.subtle.decrypt(gcm(sealed.slice(0, NONCE), name), key, sealed.slice(NONCE));
}

async function seal(key, name, text) {
  const iv = crypto.getRandomValues(new Uint8Array(NONCE));
  const sealed = new Uint8Array(await crypto.subtle.encrypt(gcm(iv, name), key, utf8(text)));
  return btoa(String.fromCharCode(...iv, ...sealed));
}

async function keyOf(passphrase) {
  // Base32 has no 0, 1 or 8, so those are misread letters.
  const typed = passphrase.toUpperCase().replace(/[\s-]/g, "")
    .replace(/[018]/g, (digit) => ({ 0: "O", 1: "I", 8: "B" })[digit]);
  return crypto.subtle.deriveKey(
    { name: "PBKDF2", hash: "SHA-256", salt: bytes(salt), iterations: Number(iterations) },
    await crypto.subtle.importKey("raw", utf8(typed), "PBKDF2", false, ["deriveKey"]),
    { name: "AES-GCM", length: 256 }, false, ["decrypt"]);
}
