//! A web server and S3 store on loopback that notes what it is asked, and fails on demand.
//!
//! The tests of `zt` and `ztbench` use it too.
#![allow(dead_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

pub const SECRET_KEY: &str = "hunter2";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Decoded, and without its first slash.
    pub path: String,
    pub query: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// Closes the connection without a reply.
    Drop,
    /// Never replies.
    Silence,
    /// Closes the connection in the middle of the body.
    Cut,
    /// Goes silent in the middle of the body.
    Stall,
}

type Hook = Arc<dyn Fn(&Request, Reply) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    /// Each with its ETag.
    files: BTreeMap<String, (Arc<[u8]>, String)>,
    log: Vec<Request>,
    hook: Option<Hook>,
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let shared = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        server
    }

    /// What an S3 client needs to talk to this server and to nobody else.
    pub fn s3_variables(&self) -> [(&str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL_S3", &self.url),
            ("AWS_ACCESS_KEY_ID", "KEYID"),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("ZTENSOR_INSTANCE_CREDENTIALS", "0"),
        ]
    }

    pub fn put(&self, path: &str, bytes: &[u8]) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(bytes);
        let file = (bytes.into(), format!("\"{hash:x}\""));
        self.state.lock().unwrap().files.insert(path.into(), file);
    }

    pub fn put_folder(&self, path: &str, folder: &Path) {
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let path = format!("{path}/{}", entry.file_name().display());
            match std::fs::read(entry.path()) {
                Ok(bytes) => self.put(&path, &bytes),
                Err(_) => self.put_folder(&path, &entry.path()),
            }
        }
    }

    pub fn remove(&self, path: &str) {
        self.state.lock().unwrap().files.remove(path);
    }

    pub fn paths(&self) -> Vec<String> {
        self.state.lock().unwrap().files.keys().cloned().collect()
    }

    /// Lets `hook` change every reply from now on.
    pub fn hook(&self, hook: impl Fn(&Request, Reply) -> Reply + Send + Sync + 'static) {
        self.state.lock().unwrap().hook = Some(Arc::new(hook));
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().log)
    }

    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut input = BufReader::new(stream.try_clone()?);
        while let Some(request) = Request::read(&mut input)? {
            let mut reply = self.answer(&request);
            let mut state = self.state.lock().unwrap();
            state.log.push(request.clone());
            let hook = state.hook.clone();
            drop(state);
            if let Some(hook) = hook {
                reply = hook(&request, reply);
            }
            let length = reply.body.len().to_string();
            reply.headers.entry("content-length").or_insert(length);
            let headers = reply.headers.iter().filter(|(_, value)| !value.is_empty());
            let headers = String::from_iter(headers.map(|it| format!("{}: {}\r\n", it.0, it.1)));
            let mut bytes = format!("HTTP/1.1 {} X\r\n{headers}\r\n", reply.status).into_bytes();
            match reply.fault {
                Some(Fault::Drop | Fault::Silence) => bytes.clear(),
                Some(_) => bytes.extend(&reply.body[..reply.body.len() / 2]),
                None if request.method == "HEAD" => {}
                None => bytes.extend(&reply.body),
            }
            stream.write_all(&bytes)?;
            // A reply without a length ends with its connection.
            let has_length = !reply.headers["content-length"].is_empty();
            if matches!(reply.fault, Some(Fault::Drop | Fault::Cut)) || !has_length {
                break;
            }
        }
        Ok(())
    }

    pub fn answer(&self, request: &Request) -> Reply {
        match request.method.as_str() {
            "PUT" => {
                self.put(&request.path, &request.body);
                Reply::status(200).with("etag", "\"put\"")
            }
            "POST" => {
                let body = String::from_utf8_lossy(&request.body);
                let keys = body
                    .split("<Key>")
                    .skip(1)
                    .flat_map(|it| it.split('<').next());
                let deleted = String::from_iter(keys.map(|key| {
                    self.remove(&format!("{}/{key}", request.path));
                    format!("<Deleted><Key>{key}</Key></Deleted>")
                }));
                Reply::text(format!("<DeleteResult>{deleted}</DeleteResult>"))
            }
            _ if request.parameter("list-type").is_some() => self.list(request),
            _ => self.get(request),
        }
    }

    fn get(&self, request: &Request) -> Reply {
        let file = self.state.lock().unwrap().files.get(&request.path).cloned();
        let Some((bytes, tag)) = file else {
            return Reply::status(404);
        };
        let size = bytes.len();
        let (reply, range) = match request.range() {
            None => (Reply::status(200), 0..size),
            Some(range) if range.start >= size => return Reply::status(416),
            Some(range) => {
                let (start, end) = (range.start, range.end.min(size));
                let sent = format!("bytes {start}-{}/{size}", end - 1);
                (Reply::status(206).with("content-range", &sent), start..end)
            }
        };
        Reply {
            body: bytes[range].to_vec(),
            ..reply.with("etag", &tag)
        }
    }

    fn list(&self, request: &Request) -> Reply {
        let prefix = request.parameter("prefix").unwrap_or_default();
        let has_folders = request.parameter("delimiter").is_some();
        let state = self.state.lock().unwrap();
        let entries = state.files.iter().filter_map(|(path, (bytes, tag))| {
            let rest = path.strip_prefix(&format!("{}/{prefix}", request.path))?;
            Some(match rest.split_once('/').filter(|_| has_folders) {
                Some((folder, _)) => {
                    format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
                }
                None => format!(
                    "<Contents><Key>{prefix}{rest}</Key><Size>{}</Size><ETag>{tag}</ETag>\
                     <LastModified>2020-01-01T00:00:00Z</LastModified></Contents>",
                    bytes.len()
                ),
            })
        });
        let entries = String::from_iter(BTreeSet::from_iter(entries));
        Reply::text(format!("<ListBucketResult>{entries}</ListBucketResult>"))
    }
}

impl Request {
    fn read(input: &mut BufReader<TcpStream>) -> io::Result<Option<Self>> {
        let lines = input.lines().map_while(Result::ok);
        let mut lines = lines.take_while(|line| !line.is_empty());
        let Some(first) = lines.next() else {
            return Ok(None);
        };
        let headers = BTreeMap::from_iter(lines.map(|line| {
            let (name, value) = line.split_once(':').unwrap();
            (name.to_lowercase(), value.trim().to_owned())
        }));
        let words = Vec::from_iter(first.split(' '));
        let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |it| it.parse().unwrap())
        ];
        input.read_exact(&mut body)?;
        Ok(Some(Self {
            method: words[0].into(),
            path: decode(&path[1..]),
            query: query.into(),
            headers,
            body,
        }))
    }

    pub fn range(&self) -> Option<std::ops::Range<usize>> {
        let (first, last) = self.headers.get("range")?["bytes=".len()..].split_once('-')?;
        Some(first.parse().unwrap()..last.parse::<usize>().unwrap() + 1)
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = self
            .query
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        Some(decode(
            &pairs.find(|pair| pair.0 == name)?.1.replace('+', " "),
        ))
    }
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self {
            body: text.into().into(),
            ..Self::status(200)
        }
    }

    /// An empty value leaves the header out.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.into());
        self
    }

    pub fn failing(self, fault: Fault) -> Self {
        Self {
            fault: Some(fault),
            ..self
        }
    }
}

fn decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}
