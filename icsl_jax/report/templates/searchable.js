// The form in which a query and a text are compared: without case, accents, curls or full-width forms.
// Only the marks that writers leave out go. In Hindi, Thai or Japanese a mark makes another word.
const ACCENTS = /[\u0300-\u036f]|(?=\p{M})[\u0591-\u05c7\u064b-\u065f\u0670]/gu;
// Unicode does not take these apart.
const PLAIN_LETTERS = { Ø: "O", Ł: "L", Đ: "D", Ħ: "H", Æ: "AE", Œ: "OE" };
// A phone's keyboard curls these as they are typed.
const APOSTROPHES = /[‘’‚‛ʼ′]/g, QUOTES = /[“”„‟]/g;

function searchable(text) {
  // Upper case comes last, since it makes one of ß and ss, of ς and σ, and of ı and i.
  const bare = text.normalize("NFKD").replace(ACCENTS, "").toLowerCase().toUpperCase();
  const straight = bare.replace(APOSTROPHES, "'").replace(QUOTES, '"');
  return straight.replace(/[^ -~]/g, (letter) => PLAIN_LETTERS[letter] ?? letter).normalize();
}
