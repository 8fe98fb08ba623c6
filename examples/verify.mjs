// The command line of verifier.mjs. It exits with 0 only if the receipt is verified, with 10 if it is wrong, and
// otherwise with 2.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { GAMES, draw, fromHex, play, readTicket, sha3, splitmix64, toHex, verifyReceipt } from "./verifier.mjs";

const USAGE = `usage: node verify.mjs RECEIPT.json --seed HEX   check a receipt against its draw block's seed
       node verify.mjs --pipe                    answer \`zbc-apps vectors run --against\``;
const EXIT_CODES = { verified: 0, mismatch: 10, unconfirmed: 2, not_recomputed: 2 };

// A receipt.

function readJson(path) {
  const bytes = readFileSync(path);
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    throw new Error(`${path} is not JSON in UTF-8`);
  }
}

function report({ verdict, summary, problems, compared, notCompared, notChecked, recomputed }) {
  console.log(`${verdict}: ${summary}`);
  for (const problem of problems.slice(1)) console.log(`Also, ${problem}.`);
  console.log(`\nTransaction: ${recomputed.transaction_hash}`);
  if (verdict === "verified") {
    const { bet, stake, winnings, token } = recomputed;
    console.log(`Bet: ${bet}, which staked ${stake} and won ${winnings}, in atomic units of token ${token}`);
    recomputed.draw.plays.forEach(({ text, winnings }, at) => console.log(`Play ${at + 1}: ${text}, won ${winnings}`));
  }
  console.log(`\nCompared: ${compared.join(", ")}`);
  // Whoever wrote the receipt chose these names, and must not be able to write to the terminal.
  console.log(`Not compared: ${notCompared.map((name) => name.replace(/[^\w.]/g, "?")).join(", ")}`);
  console.log(["Not checked:", ...notChecked].join("\n- "));
}

// The vectors. Each kind gives its reply, or nothing for a game that is not one of the six.

const gameNamed = (name) => Object.values(GAMES).find((game) => game.name === name);

const KINDS = {
  splitmix64: ({ state, count }) => ({ outputs: splitmix64(BigInt(state), count) }),

  draw({ seed, app_id, plays }) {
    const { hashed, words } = draw(fromHex(seed, "seed"), BigInt(app_id), plays);
    return { hashed_bytes: toHex(hashed), words };
  },

  play({ game, params, stake = "0", words = [] }) {
    if (!gameNamed(game)) return;
    const ticket = readTicket(gameNamed(game), fromHex(params, "params"));
    if (!ticket) return { valid: false };
    const { results, winnings } = play(ticket, BigInt(stake), words.map(BigInt));
    const outcomes = results.map(({ outcome }) => outcome);
    return { valid: true, bet: ticket.bet.name, plays: ticket.plays, outcomes, winnings };
  },

  params({ bet, plays }) {
    const game = gameNamed(bet.split(" ")[0]);
    if (!game) return;
    const found = game.bets.find(({ name }) => [bet, `${bet}.00`].includes(name));
    if (!found) throw new Error(`there is no bet named ${bet}`);
    return { params: found.selection + (plays === 1 ? "" : toHex([plays])) };
  },

  selections({ game }) {
    if (!gameNamed(game)) return;
    const line = ({ selection, name, top }) => `${selection} ${name} ${game === "roulette" ? 3600n : top}\n`;
    const lines = gameNamed(game).bets.map(line).sort();
    return { count: lines.length, digest: toHex(sha3(Buffer.from(lines.join("")))) };
  },
};

function answer(line) {
  let id, op, kind, input;
  try {
    ({ id, op, kind, input } = JSON.parse(line));
    const reply = op === "compute" && Object.hasOwn(KINDS, kind) && KINDS[kind](input);
    return reply ? { id, success: true, ...reply } : { id, success: false, code: "unsupported" };
  } catch (error) {
    return { id, success: false, error: error.message, error_class: "usage", exit_code: 2 };
  }
}

async function serve() {
  const decimal = (_, value) => (typeof value === "bigint" ? String(value) : value);
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(answer(line), decimal));
  }
}

try {
  const options = { seed: { type: "string" }, pipe: { type: "boolean" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  if (values.pipe && positionals.length === 0) {
    await serve();
  } else if (!values.pipe && positionals.length === 1) {
    const result = verifyReceipt(readJson(positionals[0]), { seed: values.seed?.trim() });
    report(result);
    process.exitCode = EXIT_CODES[result.verdict];
  } else {
    throw new Error("give one receipt, or --pipe");
  }
} catch (error) {
  console.error(`error: ${error.message}\n${USAGE}`);
  process.exitCode = 2;
}
