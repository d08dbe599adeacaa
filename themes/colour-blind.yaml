# Blue is good, yellow warns and orange is bad: no state depends on telling red from green.
dark: true
background: "#12151c"
surface: "#1b1f29"
border: "#3a4152"
selection: "#252f45"
text: "#e3e6ee"
muted: "#a3aaba"
faint: "#6d7689"
accent: "#b9c4ff"
info: "#d9f3f0"
good: "#55aaff"
warn: "#f7e85e"
bad: "#ff8738"
