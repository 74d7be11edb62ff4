"""Things whose English name is two words. The lists are model-written; `--vocabulary` adds a user's own."""

# Each is a kind of its last word, which is therefore a keyword too.
_KINDS = """
alarm clock, baby carriage, bald eagle, barbed wire, baseball bat, baseball cap, baseball glove, beach ball,
bell pepper, birthday cake, black bear, bowling ball, brown bear, bunk bed, cable car, cargo ship, cell phone,
christmas tree, coffee cup, coffee table, computer monitor, computer screen, cowboy hat, cruise ship, cutting board,
delivery truck, dining room, dining table, dinner table, dirt bike, dirt road, dump truck, fighter jet, fire hydrant,
fire truck, fishing boat, fishing rod, folding chair, freight train, frying pan, garbage truck, golf ball,
grizzly bear, high chair, kitchen table, laptop computer, living room, mobile phone, motor boat, mountain bike,
mountain goat, office chair, palm tree, parking meter, passenger train, picnic table, pickup truck, pine tree,
polar bear, police car, potted plant, race car, red deer, red fox, rocking chair, roe deer, rowing boat, sail boat,
sailing boat, school bus, sea turtle, shopping bag, shopping cart, soccer ball, sports car, steam engine,
steam locomotive, steam train, steering wheel, stop sign, street sign, swimming pool, tennis ball, tennis racket,
tow truck, tv monitor, wedding cake, wedding dress, wild boar, wine bottle, wine glass
"""
# Neither word alone names these.
_WHOLES = """
air conditioner, bus stop, circuit board, conveyor belt, cotton candy, dog house, ferris wheel, fire engine,
fire escape, fire extinguisher, flower bed, flower pot, french fry, gas station, golf course, guinea pig, hair drier,
hair dryer, hot dog, ice cream, killer whale, license plate, life jacket, light bulb, mountain lion, parking lot,
power line, power plant, prairie dog, railroad track, railway station, remote control, rocking horse, roller coaster,
sea horse, sea lion, sewing machine, sleeping bag, solar panel, street light, teddy bear, tennis court, toilet paper,
traffic cone, traffic light, train station, train track, trash can, vending machine, washing machine, water lily,
wind turbine
"""

KINDS, WHOLES = (frozenset(name.strip() for name in names.split(",")) for names in (_KINDS, _WHOLES))
COMPOUNDS = KINDS | WHOLES
