# White and bright colours on black, for glare, projectors and low vision.
dark: true
background: "#000000"
surface: "#121212"
border: "#9a9a9a"
selection: "#16305e"
text: "#ffffff"
muted: "#dcdcdc"
faint: "#a8a8a8"
accent: "#8fd0ff"
info: "#4ff5f0"
good: "#6dff8a"
warn: "#ffe23d"
bad: "#ffa9a9"
