// A digit gives a class at once, but it may also start a name, such as 007 or 3d. Only the next
// keys can tell. If they show that it was a name, the digits' answers are taken back.
const KEYS = "123456789";
// The longest gaps between keys, in milliseconds: in fluent typing, and in any typing.
const FLUENT = 300, HALTING = 1200;

// The digits since the last other action, each with its time and the selection that it answered.
let pressed = [];

// Beside a class that is named 3, the key 3 cannot stand for another.
const hasDigitKeys = () => !classes().some((name) => /^\d$/.test(name));
const textOf = (digits) => digits.map(({ key }) => key).join("");

function classOfKey(key) {
  if (!/^\d$/.test(key) || !hasDigitKeys()) return undefined;
  return key === "0" ? other : classes()[KEYS.indexOf(key)];
}

// The last digits before `time`, back to the first gap that is longer than `gap`.
function lastDigits(time, gap) {
  let first = pressed.length;
  while (first > 0 && time - pressed[first - 1].time <= gap) {
    first -= 1;
    time = pressed[first].time;
  }
  return pressed.slice(first);
}

// The digits that belong to a name, to judge by the character or the Enter that follows them.
function digitsOfName({ key, timeStamp }) {
  const fluent = lastDigits(timeStamp, FLUENT), halting = lastDigits(timeStamp, HALTING);
  const names = classes().map(plain), text = textOf(halting);
  if (key === "Enter") {
    if (!hasSuggestions || names.includes(text)) return halting;
    // Enter also accepts. But nobody gives images different classes as fast as one types.
    return new Set(textOf(fluent)).size > 1 ? fluent : [];
  }
  if (/^\d$/.test(key) || names.some((name) => name.startsWith(text + key))) return halting;
  return fluent;
}

// Several digits and Enter were taken for answers, but may have been meant as a new name.
function sayIfAmbiguous({ timeStamp }) {
  const text = textOf(lastDigits(timeStamp, HALTING));
  if (text.length > 1) say(`Each key answered one image. If you meant a class "${text}", undo, and click the box before you type it.`);
}

// Undoes the digits' answers, and puts the digits in the box.
function takeBack(digits) {
  digits.forEach(() => travel("past", "future"));
  drawAll();
  select(digits[0].selected, digits[0].cursor);
  say("");
  byId("name").value = textOf(digits);
}
