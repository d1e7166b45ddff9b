// Runs a Rust program that was built for wasm32-unknown-unknown: `node run.mjs PROGRAM.wasm`.
import { readFileSync } from "node:fs";

const output = [];
const imports = { console: { put: (byte) => output.push(byte) } };
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), imports);
try {
  process.exitCode = instance.exports.main(0, 0);
} finally {
  process.stdout.write(Buffer.from(output));
}
