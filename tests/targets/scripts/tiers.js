// Blocks under many kinds of function, in the main thread and in a worker, once V8 has brought them
// to the tier that the argument names. Each thread first prints V8's own backtrace of itself.
const fs = require('fs');
const vm = require('vm');
const { Worker, isMainThread, workerData } = require('worker_threads');

const tier = isMainThread ? process.argv[2] : workerData.tier;
const gate = isMainThread ? new Int32Array(new SharedArrayBuffer(4)) : workerData.gate;
const native = (call, f) => new Function('f', `return %${call}(f)`)(f);
let isWarm = false;

function backtrace() {
  Error.stackTraceLimit = 1000;
  Error.prepareStackTrace = (_, calls) => calls.filter((call) => call.getLineNumber() && !call.isAsync());
  const places = new Error().stack.slice(1).map((call) => [
    call.getFunctionName(), call.getFileName(), call.getLineNumber()]);
  fs.writeSync(1, JSON.stringify(places) + '\n');
  return true;
}

function rest() {
  if (isMainThread) {
    fs.writeSync(1, 'ready\n');
    fs.readSync(0, Buffer.alloc(1));
  } else {
    Atomics.store(gate, 0, 1);
    Atomics.notify(gate, 0);
    Atomics.wait(gate, 0, 1);
  }
}

// Through a proxy no compiler can inline it, so the first call that blocks undoes no code.
const block = new Proxy(function block(n) { return isWarm && backtrace() && rest() || n; }, {});

function leaf(n) {
  const doubled = n * 2;
  return block(doubled) + 1;
}

class Order {
  constructor(n) {
    this.sum = leaf(n) + 1;
  }
  get größe() {
    return new Order(this.sum).sum + 1;
  }
  static check(order) {
    return order.größe + 1;
  }
}

// Too many variables for a scope to list, operands of two bytes, other line ends, and an offset.
const numbers = [...Array(300).keys()];
const crowded = vm.runInThisContext(
  `(next) => function crowded(order) {\r\n${numbers.map((n) => `let v${n} = order.v${n};\r\n`).join('')}` +
  `order.keep = () => ${numbers.map((n) => `v${n}`).join('+')}; /* 😀 \u2028 */\rreturn next(order) + 1;\n}`,
  { filename: 'crowded.js', lineOffset: 10 })(Order.check);

function captures(order) {
  let a = 1, b = 2;
  order.keep = () => a++ + b++;
  return crowded(order) + 1;
}

const handlers = {
  each: (order) => [order].map(function visit(item) {
    return captures(item) + 1;
  }).length,
};

const functions = [leaf, Order, Order.check, crowded, captures, handlers.each].reverse();
const order = new Order(1);
if (tier === 'warm') {
  for (let i = 0; i < 300000; i++) Order.check(order);
} else if (tier !== 'interpreted') {
  functions.forEach((f) => native('PrepareFunctionForOptimization', f));
  for (let i = 0; i < 20; i++) handlers.each(order);
  const call = { baseline: 'CompileBaseline', maglev: 'OptimizeMaglevOnNextCall' }[tier];
  functions.forEach((f) => native(call ?? 'OptimizeFunctionOnNextCall', f));
}

setTimeout(async function onRequest() {
  if (isMainThread) {
    await new Promise((go) => new Worker(__filename, { workerData: { tier, gate } }).on('online', go));
    Atomics.wait(gate, 0, 0);
  }
  isWarm = true;
  handlers.each(order);
});
