# Violet, with soft pastels.
dark: true
background: "#1a1626"
surface: "#241f35"
border: "#413a5c"
selection: "#372e57"
text: "#e2dcf3"
muted: "#a9a1c6"
faint: "#736b92"
accent: "#c3a2ff"
info: "#82cfe8"
good: "#8fdcb0"
warn: "#f3c98b"
bad: "#ff8fa8"
