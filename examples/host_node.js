// A host in Node.js that keeps its own balances, and survives a crash at any point:
//
//     node examples/host_node.js DIRECTORY CHAIN.jsonl [COMMAND...]
//
// It follows the chain file, switching branch if the file forks from what it has. The genesis record's balances are
// its opening balances. COMMAND is how to run zbc-apps, if that is not on the path.
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");

// The balances and the last step's sequence, height and hash are one file, replaced in one atomic rename.
class Bank {
  constructor(file, opening) {
    this.file = file;
    this.state = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : { at: { sequence: 0 }, balances: opening };
  }

  balance({ account, token }) {
    return this.state.balances[account]?.[token] ?? "0";
  }

  apply({ sequence, height, hash, balance_changes }) {
    for (const change of balance_changes) {
      const balance = BigInt(this.balance(change)) + BigInt(change.amount);
      (this.state.balances[change.account] ??= {})[change.token] = String(balance);
    }
    this.state.at = { sequence, height, hash };
    fs.writeFileSync(`${this.file}.new`, JSON.stringify(this.state), { flush: true });
    fs.renameSync(`${this.file}.new`, this.file);
  }
}

// Gives a function that sends one request, answers the module's questions about balances, and returns the reply.
function connect(child, bank) {
  const lines = readline.createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (request) => {
    for (let message = request; ; ) {
      child.stdin.write(JSON.stringify(message) + "\n");
      const { value, done } = await lines.next();
      if (done) throw new Error("zbc-apps has stopped");
      const reply = JSON.parse(value);
      if (reply.ask) message = { balance: bank.balance(reply) };
      else if (reply.success) return reply;
      else throw new Error(reply.error);
    }
  };
}

async function main(directory, chainFile, ...command) {
  const [{ balances, ...genesis }, ...blocks] = fs.readFileSync(chainFile, "utf8").trim().split("\n").map(JSON.parse);
  fs.mkdirSync(directory, { recursive: true });
  const bank = new Bank(path.join(directory, "bank.json"), balances ?? {});
  const [program, ...words] = command.length ? command : ["zbc-apps"];
  const child = spawn(program, [...words, "pipe", "--db", path.join(directory, "ledger")], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const send = connect(child, bank);

  // The whole of recovery, after a crash, a restore or a rebuild: say where the bank is, and take what it lacks.
  const tip = await send({ op: "open", genesis, host_bank: true, ...bank.state.at });
  for (const step of (await send({ op: "changes", after: bank.state.at.sequence })).steps) bank.apply(step);

  const start = genesis.height ?? 0;
  const last = Math.min(tip.height - start, blocks.length);
  let shared = last;
  while (shared > 0 && (await send({ op: "tip_at", height: start + shared })).hash !== blocks[shared - 1].hash) shared--;
  if (shared < last) {
    // A rival is tried as far as our tip. If a block of it is invalid, we stop with our own chain whole.
    await send({ op: "branch", height: start + shared });
    for (; shared < last; shared++) await send({ op: "block", block: blocks[shared] });
    bank.apply(await send({ op: "switch" }));
  }
  for (const block of blocks.slice(shared)) bank.apply(await send({ op: "block", block }));

  const { height, root } = await send({ op: "pool" });
  console.log(`height ${height}, root ${root}`);
  child.stdin.end();
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(`error: ${error.message}`);
  process.exit(1);
});
