// The note that goes with a change, checked as the gateway checks it.

import { fill, find } from "./dom.js";
import { number } from "./format.js";

/** In code points. `maxlength` counts otherwise, and silently cuts what is pasted. */
const MAX_LENGTH = 1000;
const COUNT_FROM = 800;

const note = find("note", HTMLTextAreaElement);

/** @returns {string} */
export function readNote() {
  return note.value.trim();
}

/** @returns {void} */
export function checkNote() {
  const length = [...readNote()].length;
  const isBlank = !/[^\p{White_Space}\p{Cc}\p{Cf}]/u.test(note.value);
  const tooLong = length > MAX_LENGTH ? `A note has at most ${number(MAX_LENGTH)} characters.` : "";
  note.setCustomValidity(isBlank ? "Write a note for whoever reads the history." : tooLong);
  fill("note-length", ...(length >= COUNT_FROM ? [`${number(length)} of ${number(MAX_LENGTH)} characters`] : []));
  find("note-length", HTMLElement).classList.toggle("bad", length > MAX_LENGTH);
}
