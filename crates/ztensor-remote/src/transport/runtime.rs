//! The threads and the connection pools, which each process has to itself.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{io, process};

use tokio::runtime::{Builder, Runtime};
use tokio::task::coop::unconstrained;
use tokio::time::{sleep, timeout};
use url::{Host, Url};
use ztensor::Progress;

use crate::failure::Failure;

/// How long a wait goes on before it can be cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(100);

/// A forked process inherits its parent's, without the threads and with sockets that are not its
/// own. It leaves that untouched, and hangs a new one behind it.
struct Process {
    id: u32,
    runtime: Runtime,
    /// By whether they speak TLS, and by whether they go to this machine.
    clients: [[OnceLock<reqwest::Client>; 2]; 2],
    forked: OnceLock<Box<Self>>,
}

fn this_process() -> io::Result<&'static Process> {
    static FIRST: OnceLock<Box<Process>> = OnceLock::new();
    let mut slot = &FIRST;
    loop {
        match slot.get() {
            Some(it) if it.id == process::id() && it.forked.get().is_none() => return Ok(it),
            Some(ancestor) => slot = &ancestor.forked,
            // Made outside the cell, whose lock a fork could otherwise leave taken.
            None => {
                let runtime = Builder::new_multi_thread()
                    .thread_name("ztensor-remote")
                    .enable_all()
                    .build()?;
                let made = Box::new(Process {
                    id: process::id(),
                    runtime,
                    clients: Default::default(),
                    forked: OnceLock::new(),
                });
                if let Err(second) = slot.set(made) {
                    second.runtime.shutdown_background();
                }
            }
        }
    }
}

/// Runs `future` on the calling thread for a moment, and gives `Interrupted` if it has not ended.
/// Unlike tokio's own `block_on`, it also works within a caller's runtime.
pub(crate) fn run_briefly<T>(future: impl Future<Output = T>, cancel: &Progress) -> io::Result<T> {
    if cancel.is_cancelled() {
        return Err(io::Error::other(ztensor::Error::Cancelled));
    }
    let _entered = this_process()?.runtime.enter();
    let outcome = pollster::block_on(unconstrained(timeout(CANCEL_CHECK, future)));
    outcome.or(Err(io::ErrorKind::Interrupted.into()))
}

/// Runs `future` to its end, or until `cancel` is cancelled.
pub(crate) fn block_on<T>(
    cancel: &Progress,
    future: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let mut future = pin!(future);
    loop {
        match run_briefly(&mut future, cancel) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome?,
        }
    }
}

/// A lock that is held while waiting for a server. It is free in a forked process, which lacks the
/// thread that would release it.
#[derive(Default)]
pub(crate) struct ForkSafeLock {
    /// The process that holds it, or 0.
    holder: AtomicU32,
}

pub(crate) struct Guard<'a>(&'a ForkSafeLock);

impl ForkSafeLock {
    pub(crate) async fn lock(&self) -> Guard<'_> {
        while self.holder.swap(process::id(), SeqCst) == process::id() {
            sleep(Duration::from_millis(5)).await;
        }
        Guard(self)
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.0.holder.store(0, SeqCst);
    }
}

/// For a lock that is held only to read or replace its value.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn client_for(url: &Url) -> Result<&'static reqwest::Client, Failure> {
    let process = this_process().map_err(|error| Failure::Unusable(error.to_string()))?;
    let is_tls = url.scheme() == "https";
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let slot = &process.clients[usize::from(is_tls)][usize::from(is_loopback)];
    if let Some(client) = slot.get() {
        return Ok(client);
    }
    // This fails only if the program has chosen a provider of its own.
    #[allow(deprecated, reason = "the other provider needs cmake and a long build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("ztensor/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        // HTTP/2 would put all requests on one connection, and stores limit each connection's rate.
        .http1_only();
    if !is_tls {
        // Reading the system's certificates takes longer than a request, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback {
        builder = builder.no_proxy();
    }
    let client = builder.build().map_err(|error| {
        let cause = Failure::of_reqwest(error);
        Failure::Unusable(format!(
            "cannot set up TLS, for which SSL_CERT_FILE names the authorities to trust ({cause})"
        ))
    })?;
    Ok(slot.get_or_init(|| client))
}
