"""The style sheet. Every rule is scoped, since a notebook puts it into its own page."""

STYLE = """
.widemargin { font: 14px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 980px; margin:
  auto; padding: 16px; overflow-wrap: anywhere; }
.widemargin h1 { font-size: 22px; margin: 0; }
.widemargin h2 { font-size: 16px; margin: 26px 0 2px; }
.widemargin .note { color: #566070; margin: 2px 0 10px; }
.widemargin .row { display: flex; flex-wrap: wrap; gap: 10px 24px; align-items: start; }
.widemargin .card { background: #f1f5fa; border-radius: 6px; padding: 8px 16px; color: #566070; }
.widemargin .card b { display: block; font-size: 20px; color: #1c2430; }
.widemargin .scroll { overflow-x: auto; max-width: 100%; }
.widemargin table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: break-word;
  margin: 0; }
.widemargin tr { background: none; }
.widemargin th, .widemargin td { padding: 3px 14px 3px 0; text-align: left; border-bottom: 1px solid #e6e9ee; color:
  inherit; max-width: 480px; }
.widemargin .heat { font-size: 12px; white-space: nowrap; }
.widemargin .heat th, .widemargin .heat td { min-width: 22px; padding: 4px; text-align: center; border: 1px solid
  #eef1f5; }
.widemargin .heat th { border: 0; vertical-align: bottom; }
.widemargin .heat th:first-child { text-align: right; padding-right: 8px; }
.widemargin .upright { writing-mode: vertical-rl; transform: rotate(180deg); display: inline-block; }
.widemargin .bar { display: inline-block; width: 110px; height: 9px; margin-right: 8px; background: #e6e9ee; }
.widemargin .bar i { display: block; height: 100%; background: #1f5fa8; }
.widemargin figure { margin: 0; max-width: 100%; }
.widemargin figure svg { max-width: 100%; }
.widemargin .tiles { gap: 8px; text-align: center; font-size: 12px; }
.widemargin .tile { display: block; border: 1px solid #d5dae2; }
.widemargin text { font-size: 11px; fill: #566070; }
.widemargin text.leaf { font-size: 14px; fill: #1c2430; }
.widemargin details { margin-top: 22px; }
"""
