//! `panto.kernel.search`: finds files by name and by content, on ripgrep's crates.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::{DirEntry, WalkBuilder, WalkState};
use mlua::{BString, IntoLua, Lua, Table, Value};
use panto_base::jobs::{Job, Sender};
use rustix::fs::{Mode, OFlags};

const BATCH_SIZE: usize = 512;
/// A file is searched no further than its first line of this length.
const MAX_LINE_BYTES: usize = 64 << 20;
#[cfg(target_os = "linux")]
const TRAVERSAL_FLAGS: i32 = libc::O_PATH | libc::O_DIRECTORY;
#[cfg(not(target_os = "linux"))]
const TRAVERSAL_FLAGS: i32 = libc::O_SEARCH;

fn create_matcher(options: &Table) -> mlua::Result<Result<Option<RegexMatcher>, String>> {
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.case_insensitive(options.get("ignore_case")?).fixed_strings(options.get("literal")?);
    let built = options.get::<Option<String>>("pattern")?.map(|pattern| builder.build(&pattern));
    Ok(built.transpose().map_err(|error| error.to_string()))
}

fn configure_searcher() -> SearcherBuilder {
    let mut builder = SearcherBuilder::new();
    builder.line_terminator(LineTerminator::byte(b'\n')).binary_detection(BinaryDetection::quit(0));
    builder.heap_limit(Some(MAX_LINE_BYTES));
    builder
}

/// Opens the absolute `path` one component at a time, and fails if any component has been replaced with a symlink.
fn open_without_symlinks(path: &Path) -> io::Result<File> {
    let mut file = File::options().read(true).custom_flags(TRAVERSAL_FLAGS).open("/")?;
    let mut names = path.iter().skip(1).peekable();
    while let Some(name) = names.next() {
        let access_flags = if names.peek().is_some() { TRAVERSAL_FLAGS } else { libc::O_RDONLY | libc::O_NONBLOCK };
        let flags = OFlags::from_bits_retain(access_flags as _) | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        file = rustix::fs::openat(&file, name, flags, Mode::empty())?.into();
    }
    Ok(file)
}

/// A file whose reads fail once the job is closed.
struct CancelableReader<'a>(&'a File, &'a Sender);

impl Read for CancelableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_closed() { Err(io::Error::other("cancelled")) } else { self.0.read(buffer) }
    }
}

fn has_match(searcher: &mut Searcher, matcher: &RegexMatcher, path: &Path, sender: &Sender) -> bool {
    struct MatchDetector(bool);
    impl Sink for MatchDetector {
        type Error = io::Error;
        fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
            self.0 = true;
            Ok(false)
        }
    }
    let get_identity = |file: &File| file.metadata().map(|stat| (stat.dev(), stat.ino()));
    let mut search = || {
        // Most files do not match, so the slower symlink-free open is done only for one that does.
        let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        let mut detector = MatchDetector(false);
        searcher.search_reader(matcher, CancelableReader(&file, sender), &mut detector)?;
        io::Result::Ok(detector.0 && get_identity(&open_without_symlinks(path)?)? == get_identity(&file)?)
    };
    search().unwrap_or(false)
}

fn compile_globs(root: &Path, globs: &[String]) -> Result<Override, ignore::Error> {
    let mut builder = OverrideBuilder::new(root);
    for glob in globs {
        builder.add(glob)?;
    }
    builder.build()
}

fn send_files(root: &Path, walker: &WalkBuilder, globs: &Override, matcher: Option<&RegexMatcher>, sender: &Sender) {
    let paths = Mutex::new(Vec::new());
    walker.build_parallel().run(|| {
        let (paths, matcher, mut searcher) =
            (&paths, matcher.cloned(), configure_searcher().line_number(false).build());
        Box::new(move |entry: Result<DirEntry, ignore::Error>| {
            if sender.is_closed() {
                return WalkState::Quit;
            }
            let below_root = entry.ok().filter(|entry| entry.depth() > 0);
            let Some((kind, entry)) = below_root.and_then(|entry| Some((entry.file_type()?, entry))) else {
                return WalkState::Continue;
            };
            // The walker's own overrides would re-include ignored files.
            let glob_match = globs.matched(entry.path(), kind.is_dir());
            if glob_match.is_ignore() {
                return WalkState::Skip;
            }
            let is_selected = match &matcher {
                Some(matcher) => kind.is_file() && has_match(&mut searcher, matcher, entry.path(), sender),
                None => glob_match.is_whitelist() || globs.num_whitelists() == 0,
            };
            if is_selected {
                paths.lock().unwrap().push(crate::walk::get_relative_path(root, &entry));
            }
            WalkState::Continue
        })
    });
    let mut paths = paths.into_inner().unwrap();
    paths.sort_unstable();
    let _ = paths.chunks(BATCH_SIZE).all(|batch| sender.blocking_send(batch.to_vec()));
}

fn find_files(lua: &Lua, (root, options): (PathBuf, Table)) -> mlua::Result<Result<Job, String>> {
    let walker = crate::walk::create_walker(&root, &options)?;
    let globs = compile_globs(&root, &options.get::<Option<Vec<String>>>("globs")?.unwrap_or_default());
    match (create_matcher(&options)?, globs.map_err(|error| error.to_string())) {
        (Ok(matcher), Ok(globs)) => {
            Job::spawn_blocking(lua, move |sender| send_files(&root, &walker, &globs, matcher.as_ref(), &sender))
                .map(Ok)
        }
        (Err(message), _) | (_, Err(message)) => Ok(Err(message)),
    }
}

/// Corresponds to `panto.FoundLine`.
struct Line {
    number: Option<u64>,
    text: BString,
    matched: bool,
    cut_before: bool,
    cut_after: bool,
}

impl IntoLua for Line {
    fn into_lua(self, lua: &Lua) -> mlua::Result<Value> {
        let flags = [("matched", self.matched), ("cut_before", self.cut_before), ("cut_after", self.cut_after)];
        let table = lua.create_table_from(flags)?;
        table.set("number", self.number)?;
        table.set("text", self.text)?;
        table.into_lua(lua)
    }
}

struct Excerpts<'a> {
    matcher: &'a RegexMatcher,
    width: usize,
    limit: usize,
    lines: Vec<Line>,
    binary: bool,
}

impl Excerpts<'_> {
    /// Retains about `width` bytes of `line` around its first match, truncated at character boundaries.
    fn add_line(&mut self, number: Option<u64>, line: &[u8], matched: bool) -> io::Result<bool> {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let find_boundary = |offset: usize| {
            (offset..line.len())
                .take(3)
                .find(|&offset| line[offset] & 0xC0 != 0x80)
                .unwrap_or((offset + 3).min(line.len()))
        };
        let first_match = (line.len() > self.width).then(|| self.matcher.find(line).ok()?).flatten();
        let start = first_match
            .filter(|range| range.end() > self.width)
            .map_or(0, |range| find_boundary(range.start().saturating_sub(self.width / 4)));
        let end = find_boundary(start + self.width);
        self.lines.push(Line {
            number,
            text: line[start..end].into(),
            matched,
            cut_before: start > 0,
            cut_after: end < line.len(),
        });
        Ok(self.lines.len() < self.limit)
    }
}

impl Sink for Excerpts<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.add_line(line.line_number(), line.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add_line(line.line_number(), line.bytes(), false)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.binary = true;
        Ok(false)
    }
}

fn find_lines(lua: &Lua, (paths, options): (Vec<PathBuf>, Table)) -> mlua::Result<Result<Job, String>> {
    let matcher = match create_matcher(&options)? {
        Ok(matcher) => matcher.ok_or_else(|| mlua::Error::runtime("a search for lines needs a pattern"))?,
        Err(message) => return Ok(Err(message)),
    };
    let (width, limit) = (options.get("width")?, options.get("limit")?);
    let context = options.get::<Option<usize>>("context")?.unwrap_or(0);
    let mut searcher = configure_searcher().before_context(context).after_context(context).build();
    let job = Job::spawn_blocking(lua, move |sender| {
        let mut remaining_lines: usize = limit;
        for path in paths {
            let mut excerpts =
                Excerpts { matcher: &matcher, width, limit: remaining_lines, lines: Vec::new(), binary: false };
            let result = open_without_symlinks(&path)
                .and_then(|file| searcher.search_reader(&matcher, CancelableReader(&file, &sender), &mut excerpts));
            let message = result.err().map(|error| error.to_string()).or(excerpts.binary.then(|| "binary data".into()));
            remaining_lines = remaining_lines.saturating_sub(excerpts.lines.len());
            if !sender.blocking_send((excerpts.lines, message)) || remaining_lines == 0 {
                break;
            }
        }
    });
    job.map(Ok)
}

pub fn open_module(lua: &Lua) -> mlua::Result<Table> {
    let module = lua.create_table()?;
    module.set("find_files", lua.create_function(find_files)?)?;
    module.set("find_lines", lua.create_function(find_lines)?)?;
    Ok(module)
}
