//! `panto.kernel.http`: one request, streamed back as a job. Lua handles redirects and timeouts.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use mlua::{BString, Lua, LuaString, Table};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Request, Url};

use crate::format_root_cause;
use crate::jobs::{self, Job, Sender};

/// Chunks that have already arrived are sent to Lua together, up to about this size.
const BATCH_BYTES: usize = 64 * 1024;

/// A long body that arrives a few bytes at a time is throttled, because each wake-up costs more than processing its
/// data.
const MAX_SMALL_BATCHES: usize = 32;
const SMALL_BATCH_BYTES: usize = 16 * 1024;
const THROTTLE_DELAY: Duration = Duration::from_millis(30);

/// An HTTP/2 connection with an open request is pinged after `PING_INTERVAL` without a frame, and closed if the
/// acknowledgement takes longer than `PING_TIMEOUT`. That distinguishes a dead connection from a slow model.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// The shared clients, each with its connection pool, indexed by `needs_tls_roots`.
static CLIENTS: Mutex<[Option<Client>; 2]> = Mutex::new([None, None]);

/// Loading the system's root certificates takes milliseconds, so plain HTTP skips it.
fn needs_tls_roots(url: &Url) -> bool {
    static TLS_PROXY: LazyLock<bool> = LazyLock::new(|| {
        ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
            .iter()
            .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
    });
    url.scheme() == "https" || *TLS_PROXY
}

fn create_client(url: &Url, addresses: Option<&[SocketAddr]>) -> Result<Client, String> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is megabytes larger")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT);
    if !needs_tls_roots(url) {
        builder = builder.tls_certs_only([]);
    }
    if let (Some(host), Some(addresses)) = (url.host_str(), addresses) {
        builder = builder.resolve_to_addrs(host, addresses);
    }
    builder.build().map_err(|error| format_root_cause(&error))
}

/// Returns the shared client for `url`, which reuses connections.
pub fn get_client(url: &Url) -> Result<Client, String> {
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    match &mut clients[usize::from(needs_tls_roots(url))] {
        Some(client) => Ok(client.clone()),
        slot => Ok(slot.insert(create_client(url, None)?).clone()),
    }
}

/// Makes later requests open new connections. Requests in flight keep theirs.
fn discard_connections(_: &Lua, (): ()) -> mlua::Result<()> {
    *CLIENTS.lock().unwrap_or_else(PoisonError::into_inner) = [None, None];
    Ok(())
}

fn parse_url(url: &str, base: Option<&str>) -> Result<Url, String> {
    let base = base.map(Url::parse).transpose().map_err(|error| error.to_string())?;
    Url::options().base_url(base.as_ref()).parse(url).map_err(|error| error.to_string())
}

fn build_request(
    method: &str,
    url: &str,
    headers: HashMap<String, BString>,
    body: Option<Vec<u8>>,
) -> Result<Request, String> {
    let method = Method::from_bytes(method.as_bytes()).map_err(|error| error.to_string())?;
    let mut request = Request::new(method, parse_url(url, None)?);
    for (name, value) in headers {
        // The value may be an API key, so the message omits it.
        let invalid = || format!("the header {name:?} contains a character that HTTP does not allow");
        let value = HeaderValue::from_bytes(&value).map_err(|_| invalid())?;
        request.headers_mut().insert(HeaderName::try_from(&name).map_err(|_| invalid())?, value);
    }
    *request.body_mut() = body.map(Into::into);
    Ok(request)
}

fn to_header_map(headers: &HeaderMap) -> HashMap<String, BString> {
    let joined = |name| headers.get_all(name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
    headers.keys().map(|name| (name.to_string(), joined(name).into())).collect()
}

async fn stream_response(request: Request, addresses: Option<Vec<SocketAddr>>, sender: &Sender) -> Result<(), String> {
    let client = match addresses {
        Some(addresses) => create_client(request.url(), Some(&addresses))?,
        None => get_client(request.url())?,
    };
    // The builder converts a URL's user name and password to an Authorization header.
    let builder = client.request(request.method().clone(), request.url().clone()).headers(request.headers().clone());
    let mut prepared = builder.build().map_err(|error| format_root_cause(&error))?;
    *prepared.body_mut() = { request }.body_mut().take();
    let mut response = client.execute(prepared).await.map_err(|error| format_root_cause(&error))?;
    sender.send((response.status().as_u16(), to_header_map(response.headers()))).await;

    let mut batch = Vec::new();
    let mut small_batches = 0;
    loop {
        let chunk = tokio::select! {
            biased;
            chunk = response.chunk(), if batch.len() < BATCH_BYTES => Some(chunk),
            // Yielding lets the connection pass on what it has already read.
            () = tokio::task::yield_now(), if !batch.is_empty() => None,
        };
        if let Some(Ok(Some(bytes))) = &chunk {
            batch.extend_from_slice(bytes);
            continue;
        }
        small_batches = if batch.len() < SMALL_BATCH_BYTES { small_batches + 1 } else { 0 };
        if !batch.is_empty() {
            sender.send(BString::from(std::mem::take(&mut batch))).await;
        }
        if let Some(end) = chunk {
            return end.map(drop).map_err(|error| format_root_cause(&error));
        }
        if small_batches > MAX_SMALL_BATCHES {
            tokio::time::sleep(THROTTLE_DELAY).await;
        }
    }
}

type Arguments = (String, String, HashMap<String, BString>, Option<Table>, Option<Vec<String>>);

fn start_request(
    lua: &Lua,
    (method, url, headers, body_chunks, addresses): Arguments,
) -> mlua::Result<Result<Job, String>> {
    let join = |body_chunks: Table| {
        let mut size = 0;
        body_chunks.for_each_value(|chunk: LuaString| {
            size += chunk.as_bytes().len();
            Ok(())
        })?;
        // Each request is a little longer than the last; in size classes the allocator can reuse its memory.
        let mut body = Vec::with_capacity(usize::next_power_of_two(size));
        body_chunks.for_each_value(|chunk: LuaString| {
            body.extend_from_slice(&chunk.as_bytes());
            Ok(())
        })?;
        mlua::Result::Ok(body)
    };
    let request = match build_request(&method, &url, headers, body_chunks.map(join).transpose()?) {
        Ok(request) => request,
        Err(message) => return Ok(Err(message)),
    };
    let parse = |address: &String| address.parse().ok().map(|ip| SocketAddr::new(ip, 0));
    let addresses = addresses.map(|addresses| addresses.iter().filter_map(parse).collect());
    let job = Job::spawn(lua, |sender| async move {
        if let Err(message) = stream_response(request, addresses, &sender).await {
            sender.send((false, message)).await;
        }
    });
    job.map(Ok)
}

/// Creates the client in the background. An error is ignored here, because the request reports it.
fn prepare_client(_: &Lua, url: String) -> mlua::Result<()> {
    if let Ok(url) = Url::parse(&url) {
        jobs::detach(async move { _ = get_client(&url) });
    }
    Ok(())
}

fn url_to_table(lua: &Lua, url: &Url) -> mlua::Result<Table> {
    let parts = lua.create_table()?;
    parts.set("href", url.as_str())?;
    parts.set("origin", url.origin().ascii_serialization())?;
    parts.set("scheme", url.scheme())?;
    parts.set("host", url.host_str())?;
    parts.set("port", url.port_or_known_default())?;
    parts.set("path", url.path())?;
    parts.set("query", url.query())?;
    Ok(parts)
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("request", lua.create_function(start_request)?)?;
    module.set("prepare_client", lua.create_function(prepare_client)?)?;
    module.set("discard_connections", lua.create_function(discard_connections)?)?;
    module.set(
        "parse_url",
        lua.create_function(|lua, (url, base): (LuaString, Option<String>)| {
            match parse_url(&url.to_string_lossy(), base.as_deref()) {
                Ok(url) => url_to_table(lua, &url).map(Ok),
                Err(message) => Ok(Err(message)),
            }
        })?,
    )?;
    module.set(
        "parse_date",
        lua.create_function(|_, text: LuaString| {
            let time = httpdate::parse_http_date(&text.to_string_lossy()).ok();
            Ok(time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|since| since.as_secs()))
        })?,
    )?;
    Ok(module)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_a_relative_url_against_its_base() {
        assert_eq!(parse_url("../c?d", Some("https://a.example/x/y/z")).unwrap().as_str(), "https://a.example/x/c?d");
    }

    #[test]
    fn rejects_a_relative_url_without_a_base() {
        assert!(parse_url("/path", None).is_err());
    }

    #[test]
    fn does_not_parse_user_information_as_the_host() {
        assert_eq!(parse_url("http://a.example@B.example/", None).unwrap().host_str(), Some("b.example"));
    }

    #[test]
    fn omits_an_invalid_header_value_from_the_error() {
        let headers = HashMap::from([("authorization".to_owned(), BString::from("secret\n"))]);
        let message = build_request("GET", "http://a.example/", headers, None).unwrap_err();
        assert!(message.contains("authorization") && !message.contains("secret"));
    }
}
