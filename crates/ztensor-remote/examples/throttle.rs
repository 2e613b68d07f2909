//! Runs a command with a slow link before the store at `AWS_ENDPOINT_URL`, which is on loopback.
//!
//! ```text
//! throttle DELAY_MS CONNECTION_MB_S TOTAL_MB_S COMMAND...
//! ```
//!
//! Each `GET` and `HEAD` waits for the delay, and replies are paced to both rates, where 0 is no
//! limit. Uploads are not slowed.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

const CHUNK_LEN: usize = 128 << 10;
/// A link may make up this much lost time, since a busy machine wakes its threads late.
const SLACK: Duration = Duration::from_millis(5);

/// A link that carries one chunk after the other.
struct Link {
    bytes_per_second: f64,
    free_at: Instant,
}

impl Link {
    fn new(megabytes_per_second: f64) -> Self {
        Self {
            bytes_per_second: megabytes_per_second * 1e6,
            free_at: Instant::now(),
        }
    }

    /// When `len` more bytes will have crossed it.
    fn carry(&mut self, len: usize) -> Instant {
        if self.bytes_per_second > 0.0 {
            let time = Duration::from_secs_f64(len as f64 / self.bytes_per_second);
            self.free_at = self.free_at.max(Instant::now() - SLACK) + time;
        }
        self.free_at
    }
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [delay, each, total, program, rest @ ..] = &arguments[..] else {
        return Err("usage: throttle DELAY_MS CONNECTION_MB_S TOTAL_MB_S COMMAND...".into());
    };
    let (delay, each) = (Duration::from_millis(delay.parse()?), each.parse()?);
    let total = Arc::new(Mutex::new(Link::new(total.parse()?)));
    let endpoint = env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    let store = endpoint
        .strip_prefix("http://")
        .and_then(|it| it.parse().ok());
    let store = store
        .filter(|it: &SocketAddr| it.ip().is_loopback())
        .ok_or("AWS_ENDPOINT_URL must be like http://127.0.0.1:8333")?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let total = total.clone();
            thread::spawn(move || relay(&client, store, delay, Link::new(each), &total));
        }
    });
    let mut command = Command::new(program);
    let status = command
        .args(rest)
        .env("AWS_ENDPOINT_URL", endpoint)
        .status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}

fn relay(
    client: &TcpStream,
    store: SocketAddr,
    delay: Duration,
    mut own: Link,
    total: &Mutex<Link>,
) -> io::Result<()> {
    let store = &TcpStream::connect(store)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            forward(client, store, |bytes| {
                if bytes.starts_with(b"GET /") || bytes.starts_with(b"HEAD /") {
                    thread::sleep(delay);
                }
            })
        });
        forward(store, client, |bytes| {
            let shared = total.lock().expect("nothing panics").carry(bytes.len());
            let arrival = own.carry(bytes.len()).max(shared);
            thread::sleep(arrival.saturating_duration_since(Instant::now()));
        })
    })
}

fn forward(
    mut from: &TcpStream,
    mut to: &TcpStream,
    mut wait: impl FnMut(&[u8]),
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; CHUNK_LEN];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        wait(&buffer[..len]);
        if to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both)
}
