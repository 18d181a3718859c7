// The style sheet of the pages. Colour only repeats what a sign or a word says.
#include <opcert/harness/report/html/page.h>

namespace opcert {

std::string_view page_style() {
  return R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --dim: #57606a; --line: #d5dae0;
  --faint: #f4f6f8; --link: #0a58c2; --good: #14602e; --good-fill: #e2f5e7; --bad: #a3161f;
  --bad-fill: #fde4e2; --warn: #704b00; --warn-fill: #fdf2cc; }
@media screen and (prefers-color-scheme: dark) {
  :root { --paper: #11151b; --ink: #e3e8ee; --dim: #9aa5b1; --line: #333b45; --faint: #1a2028;
    --link: #79b8ff; --good: #86dd9c; --good-fill: #15301f; --bad: #ffa39b; --bad-fill: #4a1a1c;
    --warn: #efcb6a; --warn-fill: #3a2f10; }
}
* { box-sizing: border-box; }
html { scroll-padding-top: 5.5rem; }
body { font: 15px/1.45 system-ui, sans-serif; background: var(--paper); color: var(--ink);
  max-width: 80rem; margin: 1.5rem auto 4rem; padding: 0 1.25rem; overflow-wrap: break-word; }
a { color: var(--link); }
:focus-visible { outline: 3px solid var(--link); outline-offset: 1px; }
h1 { font-size: 1.5rem; margin: .3rem 0 .8rem; }
h2 { font-size: 1.2rem; margin: 1.6rem 0 .5rem; }
h3 { font-size: 1.05rem; margin: 1.6rem 0 .4rem; }
h4 { font-size: 1rem; margin: 0; }
p { margin: .5rem 0; }
.brand, .note, dt, caption, figcaption { color: var(--dim); }
.note, caption, figcaption { font-size: .87rem; }
.brand { margin: 0; font-weight: 600; }
.passed { background: var(--good-fill); color: var(--good); }
.failed { background: var(--bad-fill); color: var(--bad); }
.partial { background: var(--warn-fill); color: var(--warn); }
.idle { background: var(--faint); color: var(--dim); }
.result { border-left: 6px solid; border-radius: 6px; padding: .6rem 1rem; }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .1rem 1.5rem;
  margin: .6rem 0; }
dd { margin: 0; }
nav { position: sticky; top: 0; z-index: 2; display: flex; gap: 1.5rem; height: 2.6rem;
  align-items: center; overflow-x: auto; white-space: nowrap; padding: 0 4px;
  background: var(--paper); border-bottom: 1px solid var(--line); }
nav a { font-weight: 600; text-decoration: none; }
nav a:hover { text-decoration: underline; }
summary { cursor: pointer; margin: .5rem 0; }
.more p { margin: 0; font-weight: 600; }
.more summary { margin: 0; white-space: nowrap; }
.more details:not([open]) { display: inline-block; margin-right: .8rem; }
.more ul { margin: .2rem 0; padding-left: 1.2rem; overflow-wrap: anywhere; }
tr:target { background: var(--faint); outline: 2px solid var(--link); outline-offset: -2px; }
.scroll, pre { overflow-x: auto; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: left; vertical-align: top;
  border-bottom: 1px solid var(--line); }
thead th { color: var(--dim); font-weight: 600; white-space: nowrap; }
.number { text-align: right; white-space: nowrap; }
caption { text-align: left; white-space: nowrap; padding-bottom: .2rem; }

.matrix { width: 100%; border-collapse: separate; border-spacing: 2px; font-size: .85rem; }
.matrix th, .matrix td { border: 0; padding: .15rem .4rem; white-space: nowrap;
  vertical-align: middle; }
.matrix thead th, .matrix td { text-align: center; }
.matrix thead th:first-child { text-align: left; width: 9rem; }
.matrix td { border-radius: 4px; }
.matrix td.failed { font-weight: 700; box-shadow: inset 0 0 0 1px; }
.matrix td a { color: inherit; display: block; margin: -.15rem -.4rem; padding: .15rem .4rem; }
.matrix td:not(.failed) a { text-decoration: none; }
.matrix td small { display: block; letter-spacing: .04em; font-size: .72rem; font-weight: 400; line-height: 1.2; }
.matrix th a { color: inherit; text-decoration-color: var(--line); }
.matrix tbody tr:hover th { background: var(--faint); }
@media (min-width: 78rem) {
  .scroll { overflow: visible; }
  thead th { position: sticky; top: 2.6rem; background: var(--paper);
    box-shadow: 0 0 0 2px var(--paper); }
}
.key { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; }
.key b { border-radius: 4px; padding: 0 .35rem; margin-right: .35rem; }

article { border: 1px solid var(--line); border-radius: 8px; padding: .8rem 1rem; margin: .7rem 0; }
/* Only the findings on the screen are laid out, so that hundreds open quickly. */
article { content-visibility: auto; contain-intrinsic-size: auto 24rem; }
article:target { border-color: var(--bad); box-shadow: 0 0 0 2px var(--bad); }
h4 b { border-radius: 4px; padding: .1rem .45rem; margin-right: .5rem; }
pre, .values, .map { font: 13px/1.4 ui-monospace, "DejaVu Sans Mono", monospace; }
pre { background: var(--faint); border-radius: 6px; padding: .6rem .8rem; margin: .6rem 0; }
pre.command { user-select: all; white-space: pre-wrap; border-left: 3px solid var(--link); }
.picture { overflow-x: auto; display: flex; flex-wrap: wrap; gap: .6rem 2rem; align-items: flex-start; }
.picture caption { font: .87rem system-ui, sans-serif; }
.values td { text-align: right; border: 1px solid var(--line); padding: .1rem .45rem; }
.values .failed, .values .passed { font-weight: 700; text-decoration: underline; }
figure { margin: 0; max-width: 100%; }
.map { display: flex; flex-wrap: wrap; gap: 6px; margin-top: .2rem; line-height: 1; }
.map span { display: grid; gap: 2px; grid-template-columns: repeat(var(--columns), 15px); }
.map b, .map i { height: 15px; border-radius: 2px; text-align: center; }
.map i { background: var(--line); }
.map b { background: var(--bad); color: var(--paper); }
.figures { display: grid; gap: 1.2rem; margin-top: 1.2rem;
  grid-template-columns: repeat(auto-fill, minmax(min(32rem, 100%), 1fr)); }
.figures img { width: 100%; background: #fff; border: 1px solid var(--line); border-radius: 6px; }
@media print {
  * { print-color-adjust: exact; }
  nav { display: none; }
  article, figure { break-inside: avoid; }
}
)";
}

}  // namespace opcert
