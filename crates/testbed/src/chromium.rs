//! A headless Chromium that reaches only loopback, driven through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";

/// The lowest contrast, as WCAG defines it, between any text and what is behind it; and the page's own luminance.
const CONTRAST: &str = r"(() => {
  const channel = (it) => (it /= 255) <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4;
  const light = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, at) => sum + weight * channel(colour.match(/[\d.]+/g)[at]), 0);
  const behind = (it) => { const own = getComputedStyle(it).backgroundColor; return own.startsWith('rgba') ? behind(it.parentElement) : light(own); };
  const hasText = (it) => it.checkVisibility() && [...it.childNodes].some((child) => child.nodeType == 3 && child.data.trim());
  const ratio = (a, b) => (Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05);
  const texts = [...document.body.querySelectorAll('*')].filter(hasText);
  return [Math.min(...texts.map((it) => ratio(light(getComputedStyle(it).color), behind(it)))), behind(document.body)];
})()";

/// One tab. Every method panics when it fails.
pub struct Chromium {
    process: Child,
    replies: BufReader<ChildStdout>,
    folder: TempDir,
    session: Option<Value>,
    calls: u64,
    /// Those since the page was opened.
    events: Vec<Value>,
}

impl Chromium {
    /// Starts it on an empty page.
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        // Chromium reads commands from descriptor 3 and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1", "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", folder.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, folder, session: None, calls: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let session = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(session["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    /// Shows this HTML, and waits until it has loaded.
    pub fn open(&mut self, page: &[u8]) {
        let file = self.folder.path().join(format!("{}.html", self.calls));
        fs::write(&file, page).unwrap();
        self.visit(&format!("file://{}", file.display()));
    }

    /// Goes to the URL, and waits until its page has loaded.
    pub fn visit(&mut self, url: &str) {
        self.look("light", 1200);
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = self.read();
            self.events.push(event);
        }
    }

    /// Sets the colour scheme and the width.
    pub fn look(&mut self, scheme: &str, width: u32) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        let screen = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// The value of JavaScript.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer.get("exceptionDetails").is_none(), "{answer}");
        answer["result"]["value"].take()
    }

    /// The text of the first element that matches.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("document.querySelector({selector:?}).innerText")).as_str().unwrap().to_owned()
    }

    /// Presses one key.
    pub fn press(&mut self, key: &str) {
        let keys = [("Tab", 9, ""), ("Enter", 13, "\r"), (" ", 32, " "), ("End", 35, ""), ("ArrowRight", 39, "")];
        let (_, code, text) = keys.into_iter().find(|(name, ..)| *name == key).unwrap();
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    /// Presses Tab until an element that matches has the focus.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        let mut reaches = || {
            self.press("Tab");
            self.eval(&format!("document.activeElement.matches({selector:?})")) == true
        };
        assert!((0..40).any(|_| reaches()), "the keyboard does not reach {selector}");
    }

    /// Types into what has the focus.
    pub fn type_in(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Looks at the page in light and dark, and on a phone, and keeps a screenshot of each under this name.
    #[track_caller]
    pub fn assert_legible(&mut self, name: &str) {
        for (scheme, width) in [("light", 375), ("dark", 1200), ("light", 1200)] {
            self.look(scheme, width);
            self.screenshot(&format!("{name}-{scheme}-{width}"));
            let [contrast, page] = serde_json::from_value::<[f64; 2]>(self.eval(CONTRAST)).unwrap();
            assert!(contrast >= 4.5 && (page < 0.5) == (scheme == "dark"), "{name}, {scheme}: {contrast}, {page}");
            assert_eq!(self.eval("document.documentElement.scrollWidth <= innerWidth"), true, "{name}, {width}");
        }
        assert_eq!(self.eval("/NaN|\\binf\\b/.test(document.querySelector('main').innerHTML)"), false, "{name}");
    }

    /// Errors, dialogs, and requests for anything but the page and loopback.
    pub fn incidents(&self) -> Vec<String> {
        let is_incident = |event: &&Value| match event["method"].as_str() {
            Some("Network.requestWillBeSent") => {
                let url = event["params"]["request"]["url"].as_str().unwrap_or_default();
                event["params"]["type"] != "Document" && !url.starts_with("http://127.0.0.1:")
            }
            Some("Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening") => true,
            _ => false,
        };
        self.events.iter().filter(is_incident).map(Value::to_string).collect()
    }

    /// Saves the whole page in the folder `TENON_SCREENSHOTS`, if that is set.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = env::var_os("TENON_SCREENSHOTS") else { return };
        let image = self.call("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
        let png = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        // Should Chromium be missing, the read says so.
        let _ = write!(self.process.stdin.as_ref().unwrap(), "{call}\0");
        loop {
            let mut message = self.read();
            if message["id"] == self.calls {
                assert!(message.get("error").is_none(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn read(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "chromium has ended, or is not on PATH: see scripts/test");
        serde_json::from_slice(&message).unwrap()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It ends when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
