// Suspended coroutines. A comment "at NAME" marks the line where one waits.
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.sync.Mutex

val scope = CoroutineScope(Dispatchers.Default)
val never = CompletableDeferred<Int>()
val channel = Channel<Int>()
val mutex = Mutex(true)
val kept = ArrayList<Any>()
var sum = 0

suspend fun inner() {
    yield()
    sum += never.await() // at inner
}
suspend fun outer() {
    yield()
    inner() // at outer
    sum++
}
suspend fun napper() {
    delay(3600_000) // at napper
    sum++
}
suspend fun gatherer() {
    coroutineScope { repeat(2) { launch { napper() } } } // at gatherer
    sum++
}
suspend fun joiner(job: Job) {
    job.join() // at joiner
    sum++
}
suspend fun consumer() {
    sum += channel.receive() // at consumer
}
suspend fun queuer() {
    mutex.lock() // at queuer
    sum++
}
suspend fun finished() {
    yield()
    sum++
}
suspend fun step(litter: IntArray) {
    yield() // at step
    sum += litter.size
}
suspend fun churn() {
    while (true) step(IntArray(500)) // at churn
}

fun main(words: Array<String>) {
    runBlocking {
        repeat(words.getOrNull(1)?.toInt() ?: 3) { scope.launch(Dispatchers.Unconfined) { outer() } }
        if (words.isEmpty()) List(100) { launch { finished() } }.onEach { it.join() }.let(kept::add)
    }
    when (words.firstOrNull()) {
        "heap" -> repeat(20_000_000) { kept.add(arrayOf(IntArray(2), null)) }
        "churn" -> repeat(8) { scope.launch { churn() } }
        null -> with(scope + Dispatchers.Unconfined) {
            launch { gatherer() }
            val job = launch { consumer() }
            launch { joiner(job) }
            launch { queuer() }
        }
    }
    println("ready")
    readLine()
}
