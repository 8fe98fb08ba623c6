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

const STEPS_KEPT = 100;

// The balances and the last step's sequence are one file, replaced in one atomic rename.
class Bank {
  constructor(file, opening) {
    this.file = file;
    this.state = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : { sequence: 0, balances: opening, steps: [] };
  }

  balance({ account, token }) {
    return this.state.balances[account]?.[token] ?? "0";
  }

  apply({ sequence, balance_changes }) {
    this.state.steps = [...this.state.steps, balance_changes].slice(-STEPS_KEPT);
    this.store(sequence, balance_changes, 1n);
  }

  undo() {
    if (this.state.steps.length === 0) throw new Error("the ledger has lost more steps than the bank can undo");
    this.store(this.state.sequence - 1, this.state.steps.pop(), -1n);
  }

  store(sequence, changes, sign) {
    for (const change of changes) {
      const balance = BigInt(this.balance(change)) + sign * BigInt(change.amount);
      (this.state.balances[change.account] ??= {})[change.token] = String(balance);
    }
    this.state.sequence = sequence;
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

// The whole of recovery. The first loop runs only if the ledger lost its latest writes.
async function recover(send, bank, ledgerSequence) {
  while (bank.state.sequence > ledgerSequence) bank.undo();
  for (const step of (await send({ op: "changes", after: bank.state.sequence })).steps) bank.apply(step);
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
  // Stating the bank's sequence makes the module refuse a step unless the two are level.
  const step = async (request) => bank.apply(await send({ ...request, sequence: bank.state.sequence }));

  const tip = await send({ op: "open", genesis, host_bank: true });
  await recover(send, bank, tip.sequence);

  const start = genesis.height ?? 0;
  let shared = Math.min(tip.height - start, blocks.length);
  while (shared > 0 && (await send({ op: "tip_at", height: start + shared })).hash !== blocks[shared - 1].hash) shared--;
  if (start + shared < tip.height) await step({ op: "rollback", height: start + shared });
  for (const block of blocks.slice(shared)) await step({ op: "block", block });

  const { height, root } = await send({ op: "pool" });
  console.log(`height ${height}, root ${root}`);
  child.stdin.end();
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(`error: ${error.message}`);
  process.exit(1);
});
