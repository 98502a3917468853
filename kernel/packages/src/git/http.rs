//! Git's smart HTTP protocol, for fetching, on the client that every other request uses.
//!
//! `std.system.http` handles the redirects of all other requests, but libgit2 calls a transport synchronously on a
//! worker thread, which cannot call Lua. This module therefore has a second redirect policy: only ref discovery follows
//! redirects, at most `MAX_REDIRECTS` times; a redirect never changes from HTTPS to HTTP; and credentials are dropped
//! when the origin changes.

use std::io::{self, Cursor, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream};
use git2::{Config, CredentialHelper};
use panto_base::format_root_cause;
use panto_base::http::get_client;
use panto_base::jobs::block_on;
use reqwest::header::{CONTENT_TYPE, LOCATION, USER_AGENT};
use reqwest::{Response, StatusCode, Url};

const REF_DISCOVERY_PATH: &str = "/info/refs?service=git-upload-pack";
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

/// The results of ref discovery, which the following requests use.
#[derive(Default)]
struct Session {
    redirected_url: Option<String>,
    credentials: Option<(String, String)>,
}

#[derive(Default)]
pub struct HttpTransport(Arc<Mutex<Session>>);

struct RequestStream {
    session: Arc<Mutex<Session>>,
    url: String,
    /// `None` for ref discovery.
    body: Option<Vec<u8>>,
    response: Option<Response>,
    unread: Cursor<Vec<u8>>,
}

fn wait_with_timeout<T>(future: impl Future<Output = reqwest::Result<T>>) -> io::Result<T> {
    let result = block_on(async { tokio::time::timeout(IDLE_TIMEOUT, future).await });
    let result = result.map_err(|_| io::Error::other("the server sent nothing for 60 s"))?;
    result.map_err(|error| io::Error::other(format_root_cause(&error)))
}

fn read_stored_credentials(url: &Url) -> Option<(String, String)> {
    let user = Some(url.username()).filter(|user| !user.is_empty());
    CredentialHelper::new(url.as_str()).username(user).config(&Config::open_default().ok()?).execute()
}

impl Session {
    fn send(&self, url: &Url, body: Option<Vec<u8>>) -> io::Result<Response> {
        let (client, mut url) = (get_client(url).map_err(io::Error::other)?, url.clone());
        if self.credentials.is_some() {
            // The client would make a second header from a user name in the URL.
            let _ = url.set_username("");
        }
        let mut request = match body {
            Some(body) => client.post(url).header(CONTENT_TYPE, "application/x-git-upload-pack-request").body(body),
            None => client.get(url),
        };
        if let Some((user, password)) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        // Some hosts use the smart protocol only if the User-Agent starts with `git/`.
        wait_with_timeout(async { request.header(USER_AGENT, "git/2.0 (panto)").send().await })
    }

    fn discover_refs(&mut self, base: &str) -> io::Result<Response> {
        let mut url = Url::parse(&format!("{base}{REF_DISCOVERY_PATH}")).map_err(io::Error::other)?;
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.send(&url, None)?;
            if response.status() == StatusCode::UNAUTHORIZED && self.credentials.is_none() && url.password().is_none() {
                self.credentials = read_stored_credentials(&url);
                response = if self.credentials.is_some() { self.send(&url, None)? } else { response };
            }
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(target) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                self.redirected_url = url.as_str().strip_suffix(REF_DISCOVERY_PATH).map(String::from);
                return Ok(response);
            };
            if target.scheme() != "https" && target.scheme() != url.scheme() {
                return Err(io::Error::other(format!("rejected a redirect to the scheme {}", target.scheme())));
            }
            self.credentials.take_if(|_| target.origin() != url.origin());
            url = target;
        }
        Err(io::Error::other(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }
}

impl RequestStream {
    fn start(&mut self) -> io::Result<Response> {
        let mut session = self.session.lock().unwrap();
        let response = match self.body.take() {
            None => session.discover_refs(&self.url)?,
            body => {
                let url = format!("{}/git-upload-pack", session.redirected_url.as_ref().unwrap_or(&self.url));
                session.send(&Url::parse(&url).map_err(io::Error::other)?, body)?
            }
        };
        let content_type =
            response.headers().get(CONTENT_TYPE).map(|content_type| content_type.as_bytes()).unwrap_or_default();
        match response.status() {
            StatusCode::OK if content_type.starts_with(b"application/x-git-upload-pack-") => Ok(response),
            StatusCode::OK => Err(io::Error::other("the server's response is not that of a git repository")),
            StatusCode::UNAUTHORIZED => Err(io::Error::other(
                "the server requires authentication; set up a git credential helper, or use an ssh URL",
            )),
            status => Err(io::Error::other(format!("the server returned HTTP {status}"))),
        }
    }
}

impl Read for RequestStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.response.is_none() {
            self.response = Some(self.start()?);
        }
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            match wait_with_timeout(self.response.as_mut().expect("set above").chunk())? {
                Some(chunk) => self.unread = Cursor::new(chunk.into()),
                None => break,
            }
        }
        self.unread.read(buffer)
    }
}

impl Write for RequestStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.body.get_or_insert_default().write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SmartSubtransport for HttpTransport {
    fn action(&self, url: &str, service: Service) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        Ok(Box::new(RequestStream {
            session: self.0.clone(),
            url: url.trim_end_matches('/').into(),
            body: (service == Service::UploadPack).then(Vec::new),
            response: None,
            unread: Cursor::default(),
        }))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}
