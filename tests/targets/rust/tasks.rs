//! tasks COUNT [churn|blocked]: that many tasks that are never woken, and some in each other state.
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{future::Future, pin::Pin, time::Duration};
use tokio::{sync::oneshot, task::JoinHandle, time};

static WAITING: AtomicUsize = AtomicUsize::new(0);

async fn wait_for_reply() {
    WAITING.fetch_add(1, Relaxed);
    let (sender, receiver) = oneshot::channel::<u32>();
    std::mem::forget(sender);
    receiver.await.unwrap(); // line: reply
}

async fn handle() {
    tokio::task::yield_now().await;
    wait_for_reply().await; // line: handle
}

async fn boxed() {
    let inner: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(handle());
    inner.await; // line: boxed
}

async fn limited() {
    let _ = time::timeout(Duration::from_secs(9999), handle()).await;
}

async fn sleeper() {
    WAITING.fetch_add(1, Relaxed);
    time::sleep(Duration::from_secs(9999)).await;
}

async fn join(other: oneshot::Receiver<JoinHandle<()>>) {
    let other = other.await.unwrap();
    WAITING.fetch_add(1, Relaxed);
    let _ = other.await;
}

async fn blocker() {
    std::thread::sleep(Duration::from_secs(9999));
}

async fn step_1() {
    time::sleep(Duration::from_millis(1)).await; // line: step_1
}

async fn step_0() {
    step_1().await; // line: step_0
}

async fn churn() {
    loop {
        for task in [(); 100].map(|_| tokio::spawn(step_0())) {
            task.await.unwrap();
        }
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(3).enable_all().build().unwrap();
    let finished: Vec<_> = (0..50).map(|_| runtime.spawn(step_0())).collect();
    for task in finished {
        runtime.block_on(task).unwrap();
    }
    let count: usize = arguments[1].parse().unwrap();
    for _ in 0..count {
        runtime.spawn(handle());
    }
    if arguments.get(2).map_or(false, |word| word == "blocked") {
        for _ in 0..5 {
            runtime.spawn(blocker());
        }
    } else if arguments.len() > 2 {
        runtime.spawn(churn());
    } else {
        runtime.spawn(boxed());
        runtime.spawn(limited());
        runtime.spawn(sleeper());
        let (one, two) = (oneshot::channel(), oneshot::channel());
        one.0.send(runtime.spawn(join(two.1))).unwrap();
        two.0.send(runtime.spawn(join(one.1))).unwrap();
        // Or some would wait for their turn behind it.
        while WAITING.load(Relaxed) < count + 5 {
            std::thread::yield_now();
        }
        runtime.spawn(blocker());
    }
    println!("ready");
    runtime.block_on(wait_for_reply());
}
