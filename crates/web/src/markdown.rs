//! A page's HTML as Markdown.

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};

use crate::fetch::Page;
use crate::simplify::simplify;

pub(crate) fn convert(html: &str, address: &str) -> Page {
    let simple = simplify(html, address);
    // Padding is for people, and costs a model tokens.
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).build();
    let body =
        converter.convert(simple.html.as_str()).expect("only a depth limit fails, and none is set");
    let text = match simple.title.split_whitespace().collect::<Vec<_>>().join(" ") {
        title if title.is_empty() || body.trim().is_empty() => body,
        title => format!("Title: {title}\n\n{body}"),
    };
    Page { text, is_cut: simple.is_cut }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn markdown(html: &str) -> String {
        convert(html, "https://site.test/docs/page").text
    }

    #[test]
    fn structure_is_kept_and_scripts_are_not() {
        let html = "<title>A &amp; B</title><style>p{}</style><script>if (a<b) x('</p>')</script>\
                    <h1>Head</h1><div>One <b>two</b></div><p>Three<svg><title>icon</title></svg>\
                    <ul><li>a<li>b</ul><pre><code class=language-rs>x &lt; y</code></pre>";
        let expected =
            "Title: A & B\n\n# Head\n\nOne **two**\n\nThree\n\n- a\n- b\n\n```rs\nx < y\n```";
        assert_eq!(markdown(html), expected);
    }

    #[test]
    fn links_are_whole_addresses() {
        let html = "<a href='../a?x=1'><div>A</div></a> <a href='javascript:x()'>B</a> \
                    <img alt=C src=c.png><img src='data:image/png;base64,AAAA'>";
        let text = markdown(html);
        assert!(text.contains("[A](https://site.test/a?x=1)"), "{text}");
        assert!(text.ends_with(" B ![C](https://site.test/docs/c.png)"), "{text}");
        assert_eq!(markdown("<base href=/v2/><a href=a>A</a>"), "[A](https://site.test/v2/a)");
    }

    #[test]
    fn a_table_needs_no_end_tags() {
        let text = markdown("<table><thead><tr><th>k<th>v<tbody><tr><td><p>a<td>1</table>");
        let rows: Vec<_> = text.lines().map(|row| row.replace([' ', '-'], "")).collect();
        assert_eq!(rows, ["|k|v|", "|||", "|a|1|"]);
    }

    #[test]
    fn a_mutated_page_keeps_the_text_before_its_damage() {
        let html = "<base href=/b/><h1>A &amp; &#x1F600;</h1><table><tr><th colspan=2>k<tr><td><a href='../c?d'>e</a></table>\
                    <ol start=3><li><pre><code class=language-rs>`f`</code></pre></ol><img alt=g src=h><!-- i --><script>j</script>";
        for mutant in tollgate_test_seeds::mutants(1000, &[html]) {
            assert!(markdown(&format!("<p>kept</p>{}", mutant.text())).contains("kept"));
        }
    }

    #[test]
    fn absurd_shapes_cost_little_and_keep_their_text() {
        let deep = markdown(&format!("{}bottom", "<div><blockquote>".repeat(5_000)));
        assert!(deep.contains("bottom") && deep.len() < 10_000, "{}", deep.len());
        let wide = format!("<table><tr>{}{}", "<th>h".repeat(3_000), "<tr><td>c".repeat(3_000));
        assert!(markdown(&wide).len() < 2 << 20);
    }
}
