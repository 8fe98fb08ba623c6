// Recomputes a solo bet of ZooBC's six games from its receipt, by docs/rules.md and docs/pipe.md. It imports nothing,
// and runs as it is in a browser and in Node.js:
//
//     import { verifyReceipt } from "./verifier.mjs";
//     const { verdict, summary } = verifyReceipt(receipt, { seed });
//
// Anyone can make up a receipt that holds together. So `seed`, that of block `receipt.draw.height`, must come from a
// source that you trust, and never from the receipt. Amounts, ids and words are BigInts.

/** The input cannot be read, so there is no verdict on it. */
export class InputError extends Error {
  name = "InputError";
}

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0n);
const u64 = (number) => BigInt.asUintN(64, number);

// Bytes. Every integer is little-endian.

export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
const toUnsigned = (bytes) => bytes.reduceRight((number, byte) => (number << 8n) | BigInt(byte), 0n);
const toSigned = (bytes) => BigInt.asIntN(8 * bytes.length, toUnsigned(bytes));
const le64 = (number) => range(0, 7).map((index) => Number((number >> BigInt(8 * index)) & 0xffn));

export function fromHex(text, name) {
  if (typeof text !== "string" || text.length % 2 || /[^0-9a-f]/i.test(text)) {
    throw new InputError(`${name} must be hex, with two digits a byte`);
  }
  return Uint8Array.from(text.match(/../g) ?? [], (digits) => parseInt(digits, 16));
}

// SHA3-256, as in FIPS 202, which WebCrypto lacks. The state is 25 lanes of 64 bits, and lane (x, y) is at x + 5y.

const RATE = 136;
const rotate = (lane, bits) => u64(lane << BigInt(bits)) | (lane >> BigInt(64 - bits));

function keccakF(lanes) {
  let register = 1; // its stream of bits makes the round constants
  for (let round = 0; round < 24; round++) {
    // Theta: each lane takes in the parities of the two columns beside it.
    const parity = range(0, 4).map((x) => lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20]);
    const mixed = lanes.map((lane, at) => lane ^ parity[(at + 4) % 5] ^ rotate(parity[(at + 1) % 5], 1));

    // Rho and pi: all but the first lane move one step along a cycle, each rotated by the next triangular number.
    const moved = [...mixed];
    for (let step = 1, x = 1, y = 0; step <= 24; step++) {
      const lane = mixed[x + 5 * y];
      [x, y] = [y, (2 * x + 3 * y) % 5];
      moved[x + 5 * y] = rotate(lane, ((step * (step + 1)) / 2) % 64);
    }

    // Chi: each lane takes in the next two of its row.
    const along = (at, steps) => moved[at - (at % 5) + ((at + steps) % 5)];
    lanes = moved.map((lane, at) => lane ^ (~along(at, 1) & along(at, 2)));

    // Iota: the round's constant goes into the first lane.
    for (const bit of [0n, 1n, 3n, 7n, 15n, 31n, 63n]) {
      if (register & 1) lanes[0] ^= 1n << bit;
      register = (register << 1) ^ (register & 0x80 ? 0x171 : 0);
    }
  }
  return lanes;
}

export function sha3(bytes) {
  const padded = new Uint8Array(bytes.length - (bytes.length % RATE) + RATE);
  padded.set(bytes);
  padded[bytes.length] = 0x06;
  padded[padded.length - 1] |= 0x80;

  let lanes = Array(25).fill(0n);
  for (let start = 0; start < padded.length; start += RATE) {
    const block = padded.subarray(start, start + RATE);
    lanes = keccakF(lanes.map((lane, at) => lane ^ toUnsigned(block.subarray(8 * at, 8 * at + 8))));
  }
  return Uint8Array.from(lanes.slice(0, 4).flatMap(le64));
}

// The draw gives each play a word of 64 bits.

export function splitmix64(state, count) {
  return range(1, count).map((step) => {
    let z = u64(state + BigInt(step) * 0x9e3779b97f4a7c15n);
    z = u64((z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
    z = u64((z ^ (z >> 27n)) * 0x94d049bb133111ebn);
    return z ^ (z >> 31n);
  });
}

export function draw(seed, appId, plays) {
  const hashed = Uint8Array.of(...new TextEncoder().encode("zbc-apps"), ...seed, ...le64(appId), ...le64(0n));
  const r = toUnsigned(sha3(hashed).subarray(0, 8));
  return { hashed, words: [r, ...splitmix64(r, plays - 1)] };
}

// The games. Each turns a word into an outcome, and lists its bets. A multiplier is in hundredths.

/** A bet that pays `top` on the outcomes that it `wins`, and nothing on the others. */
function allOrNothing(name, selection, top, wins) {
  return { name, selection: toHex(selection), top, multiplier: (outcome) => (wins(outcome) ? top : 0n) };
}

const total = ({ dice }) => dice[0] + dice[1];
const dice = {
  name: "dice",
  outcome: (word) => ({ dice: [word, word / 6n].map((digit) => Number(digit % 6n) + 1) }),
  text: (roll) => `${roll.dice.join(" + ")} = ${total(roll)}`,
  bets: [
    allOrNothing("dice under", [0, 0], 228n, (roll) => total(roll) < 7),
    allOrNothing("dice over", [1, 0], 228n, (roll) => total(roll) > 7),
    allOrNothing("dice lucky 7", [2, 0], 570n, (roll) => total(roll) === 7),
    ...range(2, 12).map((pick) => {
      const ways = BigInt(6 - Math.abs(7 - pick));
      return allOrNothing(`dice total ${pick}`, [3, pick], 3420n / ways, (roll) => total(roll) === pick);
    }),
  ],
};

const SIDES = ["heads", "tails"];
const coin = {
  name: "coin",
  outcome: (word) => ({ side: SIDES[Number(word % 2n)] }),
  text: ({ side }) => side,
  bets: SIDES.map((pick, byte) => allOrNothing(`coin ${pick}`, [byte], 198n, ({ side }) => side === pick)),
};

const RED = [1, 3, 5, 7, 9, 12, 14, 16, 18, 19, 21, 23, 25, 27, 30, 32, 34, 36];
const roulette = {
  name: "roulette",
  outcome(word) {
    const pocket = Number(word % 37n);
    if (pocket === 0) return { pocket, colour: "green" };
    return { pocket, colour: RED.includes(pocket) ? "red" : "black" };
  },
  text: ({ pocket, colour }) => `${pocket} ${colour}`,
  bets: [
    ...range(0, 36).map((pick) => allOrNothing(`roulette ${pick}`, [0, pick], 3600n, ({ pocket }) => pocket === pick)),
    allOrNothing("roulette red", [1, 0], 200n, ({ colour }) => colour === "red"),
    allOrNothing("roulette black", [1, 1], 200n, ({ colour }) => colour === "black"),
  ],
};

function slotsMultiplier({ reels }) {
  const symbols = new Set(reels).size;
  if (symbols === 1) return reels[0] === 7 ? 5000n : 1500n;
  return symbols === 2 ? 180n : 0n;
}

const slots = {
  name: "slots",
  outcome: (word) => ({ reels: [word, word / 8n, word / 64n].map((digit) => Number(digit % 8n)) }),
  text: ({ reels }) => reels.map((reel) => `[${reel}]`).join(" "),
  bets: [{ name: "slots", selection: "", top: 5000n, multiplier: slotsMultiplier }],
};

const lottery = {
  name: "lottery",
  outcome: (word) => ({ number: Number(word % 100n) }),
  text: ({ number }) => `number ${number}`,
  bets: range(0, 99).map((pick) => allOrNothing(`lottery ${pick}`, [pick], 9000n, ({ number }) => number === pick)),
};

// A point can be too large for a Number, so it goes between text and hundredths digit by digit.
const toPoint = (hundredths) => String(hundredths).replace(/..$/, ".$&");
const toHundredths = (point) => BigInt(point.replace(".", ""));
const crash = {
  name: "crash",
  outcome(word) {
    const hundredths = (99n * 2n ** 52n) / (2n ** 52n - (word >> 12n));
    return { point: toPoint(hundredths < 100n ? 100n : hundredths) };
  },
  text: ({ point }) => `crashed at ${point}`,
  bets: range(101, 1000).map((pick) => {
    const target = BigInt(pick);
    const reached = ({ point }) => toHundredths(point) >= target;
    return allOrNothing(`crash ${toPoint(target)}`, [pick & 0xff, pick >> 8], target, reached);
  }),
};

/** By app type. */
export const GAMES = { 16: dice, 17: coin, 18: roulette, 19: slots, 20: lottery, 21: crash };

/** The `{game, bet, plays}` that these params choose, or null if they are malformed. */
export function readTicket(game, params) {
  const hex = toHex(params);
  const bet = game.bets.find(({ selection }) => hex.startsWith(selection));
  if (!bet) return null;
  const [plays = 1, ...excess] = params.subarray(bet.selection.length / 2);
  return plays >= 1 && plays <= 100 && excess.length === 0 ? { game, bet, plays } : null;
}

/** Plays each word for an equal share of the stake. */
export function play({ game, bet, plays }, stake, words) {
  const playStake = stake / BigInt(plays);
  const results = words.map((word) => {
    const outcome = game.outcome(word);
    return { word, outcome, text: game.text(outcome), winnings: (playStake * bet.multiplier(outcome)) / 100n };
  });
  return { playStake, results, winnings: sum(results.map(({ winnings }) => winnings)) };
}

// The transaction.

const CREATE_APP = 24;
const EMPTY_ACCOUNT = "02000000";
const PAYLOAD_SIZES = [32, 20, 0, 32, 20, 20, 20, 20, 32, 32, 32, 32, 32, 28, 20, 20, 20]; // by account type
const LARGEST_TRANSACTION = 256 * 1024; // as in a chain file; hashing much more would freeze a page

function refuse(why) {
  throw new InputError(`the transaction ${why}`);
}

function reader(bytes) {
  let at = 0;
  const take = (size) => (at + size <= bytes.length ? bytes.subarray(at, (at += size)) : refuse("is cut short"));
  const unsigned = (size) => Number(toUnsigned(take(size)));
  function account() {
    const start = at;
    const type = unsigned(4);
    take(PAYLOAD_SIZES[type] ?? refuse(`has an account of the unknown type ${type}`));
    return toHex(bytes.subarray(start, at));
  }
  return { take, unsigned, account, i64: () => toSigned(take(8)), sized: () => take(unsigned(4)) };
}

/** Steps over the escrow, and says whether there was one. */
function skipEscrow(read) {
  if (read.account() === EMPTY_ACCOUNT) return false;
  read.take(16); // commission and timeout
  read.sized(); // instruction
  const flag = read.unsigned(1);
  if (flag > 1) refuse(`has the unknown escrow flag ${flag}`);
  if (flag === 1) {
    read.sized(); // co-signature
    read.take(8); // request id
  }
  return true;
}

/** A body that is cut short, or has a tail, is still on the chain: as a no-op. */
function readBody(body) {
  if (body.length === 0) refuse("has an empty body, so it is not a bet");
  const paramsEnd = 20 + Number(toUnsigned(body.subarray(18, 20)));
  if (body.length < paramsEnd) return { appType: body[0], token: 0n, stake: 0n, solo: false };
  return {
    appType: body[0],
    token: toSigned(body.subarray(1, 9)),
    stake: toSigned(body.subarray(9, 17)),
    params: body.subarray(20, paramsEnd),
    solo: body[17] === 1 && body.length === paramsEnd, // one seat, and no tail
  };
}

export function readTransaction(bytes) {
  if (bytes.length > LARGEST_TRANSACTION) refuse("is over 256 KiB");
  const read = reader(bytes);
  if (read.unsigned(4) !== CREATE_APP) refuse("is not a CreateApp, so it is not a bet");
  const version = read.unsigned(1);
  if (version < 1 || version > 3) refuse(`has the unknown version ${version}`);
  read.take(8); // timestamp
  const sender = read.account();
  if (sender === EMPTY_ACCOUNT) refuse("has no sender");
  const recipient = read.account();
  const fee = read.i64();
  if (version >= 2) read.take(8); // survival
  if (version >= 3) read.take(4); // expiry
  const body = readBody(read.sized());
  const escrowed = skipEscrow(read);
  read.sized(); // the message; the signature is all the rest

  const hash = sha3(bytes);
  const solo = body.solo && recipient === EMPTY_ACCOUNT && !escrowed;
  return { ...body, solo, sender, fee, hash, appId: toSigned(hash.subarray(0, 8)) };
}

// The receipt. We write the one that its transaction and the seed call for, and compare the two.

const NOOPS_THAT_NEED_A_LEDGER = ["duplicate_app_id", "bet_too_large", "pool_overflow", "loss_limit"];
const UNDRAWN = { draw: null, instalments: [], winnings: 0n, paid: 0n, owed: 0n };

const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function need(holds, name, what) {
  if (!holds) throw new InputError(`${name} must be ${what}`);
}

function readSeed(text, name) {
  const seed = fromHex(text, name);
  need(seed.length === 64, name, `64 bytes, and not ${seed.length}`);
  return seed;
}

function readCount(value, name, least = 0) {
  need(Number.isSafeInteger(value) && value >= least, name, `a whole number, at least ${least}`);
  return value;
}

function readList(value, name) {
  need(Array.isArray(value), name, "a list");
  return value;
}

function readInstalment(instalment, index) {
  const [name, amount] = [`instalments[${index}]`, instalment?.amount];
  need(typeof amount === "string" && /^-?\d{1,30}$/.test(amount), `${name}.amount`, "an integer, in a string");
  return { amount: BigInt(amount), height: readCount(instalment.height, `${name}.height`) };
}

/** Only a ledger knows what was paid and when, but some accounts of it cannot be true. */
function* impossiblePayments(instalments, drawHeight, owed) {
  for (const [index, { height, amount }] of instalments.entries()) {
    const earliest = index === 0 ? drawHeight : instalments[index - 1].height + 1;
    if (height < earliest) yield `instalments[${index}].height is ${height}, but cannot be below ${earliest}`;
    if (amount <= 0n) yield `instalments[${index}].amount is ${amount}, but must be positive`;
  }
  if (owed < 0n) yield "instalments add up to more than the winnings";
}

function recomputeDraw(receipt, { appId, stake, sender }, ticket, trustedSeed) {
  need(isRecord(receipt.draw), "draw", "an object, or null");
  const due = readCount(receipt.placed?.height, "placed.height") + readCount(receipt.resolve_delay, "resolve_delay", 2);
  const height = due + readList(receipt.deferrals, "deferrals").length;

  const { hashed, words } = draw(trustedSeed ?? readSeed(receipt.draw.seed, "draw.seed"), appId, ticket.plays);
  const { playStake, results, winnings } = play(ticket, stake, words);

  const instalments = readList(receipt.instalments, "instalments").map(readInstalment);
  const paid = sum(instalments.map(({ amount }) => amount));
  const owed = winnings - paid;
  const impossible = [...impossiblePayments(instalments, height, owed)];
  if (receipt.draw.producer_owner === sender) impossible.push("draw.producer_owner is the bettor, who cannot draw it");

  const seed = trustedSeed && { seed: toHex(trustedSeed) }; // to compare the receipt's with itself would show nothing
  const keys = {
    deferrals: range(due, height - 1),
    draw: { height, ...seed, hashed_bytes: toHex(hashed), r: words[0], play_stake: playStake, plays: results },
    winnings,
    paid,
    owed,
    status: winnings === 0n ? "lost" : owed > 0n ? "owed" : "paid",
    reason: null,
  };
  return { keys, impossible };
}

/** The receipt's `keys` as they should be, and the `obstacle` if there is no result to recompute. */
function recompute(receipt, trustedSeed) {
  const transaction = readTransaction(fromHex(receipt.transaction, "transaction"));
  const { hash, appId, sender, fee, appType, token, stake } = transaction;
  const keys = { transaction_hash: toHex(hash), app_id: appId, account: sender, fee, app_type: appType, token, stake };
  const stop = (obstacle, more) => ({ keys: { ...keys, ...more }, obstacle });

  const game = GAMES[appType];
  if (!game) return stop(`app type ${appType} is an extra or plug-in game, and not one of ZooBC's six`);
  const ticket = transaction.solo ? readTicket(game, transaction.params) : null;
  Object.assign(keys, { game: game.name, bet: ticket?.bet.name ?? null, plays: ticket?.plays ?? null });

  const noop = { ...UNDRAWN, deferrals: [], status: "noop" };
  if (!ticket || stake < BigInt(ticket.plays)) {
    const reason = ticket ? "stake_too_small" : "malformed_bet";
    return stop(`the transaction is a no-op (${reason}), which is never drawn`, { ...noop, reason });
  }
  if (NOOPS_THAT_NEED_A_LEDGER.includes(receipt.reason)) {
    return stop(`the receipt says that it is a no-op (${receipt.reason}), which only a ledger can confirm`, noop);
  }
  if (receipt.draw === null) {
    return stop("the receipt says that the bet is still pending", { ...UNDRAWN, status: "pending", reason: null });
  }
  const drawn = recomputeDraw(receipt, transaction, ticket, trustedSeed);
  return { keys: { ...keys, ...drawn.keys }, impossible: drawn.impossible };
}

function describe(value) {
  if (value === undefined) return "missing";
  if (Array.isArray(value)) return `a list of ${value.length}`;
  return isRecord(value) ? "an object" : JSON.stringify(typeof value === "bigint" ? String(value) : value);
}

function* differences(stated, right, name) {
  if (isRecord(right) && isRecord(stated)) {
    for (const key in right) yield* differences(stated[key], right[key], name ? `${name}.${key}` : key);
  } else if (Array.isArray(right) && Array.isArray(stated) && stated.length === right.length) {
    for (const index of right.keys()) yield* differences(stated[index], right[index], `${name}[${index}]`);
  } else if (stated !== (typeof right === "bigint" ? String(right) : right)) {
    yield `${name} is ${describe(stated)}, but should be ${describe(right)}`;
  }
}

/** A receipt's keys, with the draw's named one by one. */
function keyNames(receipt) {
  const drawKeys = () => Object.keys(receipt.draw).map((key) => `draw.${key}`);
  return Object.keys(receipt).flatMap((key) => (key === "draw" && isRecord(receipt.draw) ? drawKeys() : key));
}

function judge({ keys, obstacle }, problems, seedIsTrusted) {
  if (problems.length > 0) return ["mismatch", `The receipt is wrong: ${problems[0]}.`];
  if (obstacle) return ["not_recomputed", `No result was recomputed: ${obstacle}.`];
  const block = `block ${keys.draw.height}`;
  if (seedIsTrusted) return ["verified", `The result follows from the transaction and the seed you gave for ${block}.`];
  return ["unconfirmed", `It holds together, as a made-up receipt can. Give ${block}'s seed from a source you trust.`];
}

/**
 * Checks a parsed receipt. It throws an InputError if it cannot read the receipt or the seed, and otherwise gives:
 *
 * - `verdict`: "verified", "mismatch", "unconfirmed" (no seed was given) or "not_recomputed" (there is no draw of the
 *   six games to recompute). Only the first is a success.
 * - `summary`: the verdict as a sentence; and `problems`, all that is wrong.
 * - `compared` and `notCompared`: the names of the receipt's keys.
 * - `notChecked`: what even "verified" leaves open.
 * - `recomputed`: the compared keys as they should be. Show these to the user, and not the receipt's.
 */
export function verifyReceipt(receipt, { seed } = {}) {
  need(isRecord(receipt) && "receipt_version" in receipt, "a receipt", "a JSON object with a receipt_version");
  need(receipt.receipt_version === 1, "receipt_version", "1, the only one that this verifier knows");
  const trustedSeed = seed === undefined ? null : readSeed(seed, "the seed");

  const right = recompute(receipt, trustedSeed);
  const problems = [...differences(receipt, right.keys), ...(right.impossible ?? [])];
  const [verdict, summary] = judge(right, problems, trustedSeed !== null);
  const compared = keyNames(right.keys);
  const notCompared = keyNames(receipt).filter((name) => !compared.includes(name));
  const notChecked = [
    "the transaction's signature and expiry, and that it is the one you sent: compare its hash with your own",
    "the seed's proof, and that the seed is the chain's: that rests on your source alone",
    "that the chain placed, deferred and paid the bet as stated: only a ledger can confirm it",
    "that the chain follows this project's rules, some of which are unconfirmed against live ZooBC",
  ];
  return { verdict, summary, problems, compared, notCompared, notChecked, recomputed: right.keys };
}
