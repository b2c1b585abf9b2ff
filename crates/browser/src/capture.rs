//! A page as a picture or as a PDF.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;
use tollgate_sandbox::{OUTPUTS, Sandbox, files};
use tollgate_tool::{Call, Reply};

use crate::devtools::NONSENSE;
use crate::driver::Driver;
use crate::error::Result;

pub(crate) const DOWNLOADS: &str = "/mnt/user-data/outputs/downloads";

/// Models refuse a picture with a longer side.
const MAX_SIDE: f64 = 8000.0;
/// And one of more than 5 MB, so a PNG near that size is taken again as a JPEG.
const MAX_PNG_BASE64_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Captured {
    data: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layout {
    css_content_size: Size,
}

#[derive(Deserialize)]
struct Size {
    width: f64,
    height: f64,
}

impl Driver {
    pub async fn screenshot(&mut self, full_page: bool) -> Result<Reply> {
        let mut options = json!({"format": "png", "captureBeyondViewport": full_page});
        if full_page {
            let layout: Layout = self.ask("Page.getLayoutMetrics", json!({})).await?;
            let Size { width, height } = layout.css_content_size;
            if width.max(height) > MAX_SIDE {
                self.state
                    .note(format!("The picture ends at {MAX_SIDE} pixels; the page goes on."));
            }
            let (width, height) = (width.min(MAX_SIDE), height.min(MAX_SIDE));
            options["clip"] = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        }
        let mut picture: Captured = self.ask("Page.captureScreenshot", options.clone()).await?;
        let mut media_type = "image/png";
        if picture.data.len() > MAX_PNG_BASE64_BYTES {
            (options["format"], options["quality"]) = ("jpeg".into(), 60.into());
            (picture, media_type) =
                (self.ask("Page.captureScreenshot", options).await?, "image/jpeg");
        }
        let text = format!("Screenshot of the page.\n{}", self.heading().await?);
        Ok(Reply::image(&text, media_type, &picture.data))
    }

    /// The file is written from inside the sandbox, which judges its path as for any file tool.
    pub async fn print(
        &mut self,
        path: Option<&str>,
        sandbox: &Sandbox,
        call: &Call,
    ) -> Result<Reply> {
        let options = json!({"printBackground": true, "preferCSSPageSize": true});
        let pdf: Captured = self.ask("Page.printToPDF", options).await?;
        let data = BASE64_STANDARD.decode(pdf.data).map_err(|_| NONSENSE)?;
        let dated = || jiff::Timestamp::now().strftime("page-%Y%m%d-%H%M%S-%3f.pdf").to_string();
        let path = Path::new(OUTPUTS).join(path.map_or_else(dated, Into::into));
        let text = format!("Saved {} ({} bytes).", path.display(), data.len());
        let write =
            files::Write { path: path.display().to_string(), data: data.into(), append: false };
        sandbox.file(write, &call.stop).await?;
        Ok(Reply::text(&format!("{text}\n{}", self.heading().await?)))
    }
}
